"""Predicting the words from true fertilities, and the fertilities from the source.

The true ones come from an aligner that learns alongside: IBM model 2, with the prior towards the
diagonal of Dyer et al. (2013).
"""

import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.networks.fertile import FERTILITIES, Fertile, fertile
from natlab.objectives.base import Batch, Objective, Terms
from natlab.ops.projection import token_log_probs
from natlab.ops.shapes import interior

TENSION = 4.0  # how strongly the prior favours the diagonal


class AlignedFertilities(Objective[Fertile]):
    def links(self, network: Fertile, batch: Batch) -> Tensor:
        """[batch, source, time] log p(the target word, and that this source word gave it)."""
        sources, width = fertile(batch.source), batch.target.shape[1]
        states = network.lexical(network.embedding.source(batch.source))
        wanted = batch.target[:, None].expand(-1, sources.shape[1], -1)
        lexical, _ = token_log_probs(states, network.embedding.weight, wanted, sources)

        def along(size: int, words: Tensor) -> Tensor:  # the middle of each word, from 0 to 1
            return (torch.arange(size, device=words.device).to(lexical) - 0.5) / words[:, None]

        here = along(sources.shape[1], sources.sum(1))
        there = along(width, (batch.lengths - 2).clamp_min(1))
        prior = -TENSION * (here[..., None] - there[:, None]).abs()
        return lexical + prior.masked_fill(~sources[..., None], -torch.inf).log_softmax(1)

    def counted(self, links: Tensor, words: Tensor) -> Tensor:  # [batch, source]
        """How many of the target's `words`, [batch, time], have their best link at each place."""
        places = torch.arange(links.shape[1], device=links.device)[:, None]
        return ((links.argmax(1, keepdim=True) == places) & words[:, None]).sum(-1)

    def __call__(self, network: Fertile, batch: Batch) -> Terms:
        lengths, width = batch.lengths, batch.target.shape[1]
        memory, words = network.encode(batch.source), interior(lengths, width)
        links = self.links(network, batch)
        true = self.counted(links, words)
        inputs = network.copied(batch.source, true.cumsum(1)[:, None], lengths[:, None], width)
        hidden = network.decoder.parallel(inputs, batch.target != PAD, memory)
        losses = network.embedding.cross_entropy(hidden, batch.target, words, batch.smoothing)
        picked = network.fertilities(memory).gather(2, true.clamp_max(FERTILITIES - 1)[..., None])
        tokens = batch.token_mean(losses, words)
        fertility = batch.token_mean(-picked[..., 0], fertile(batch.source))
        aligner = batch.token_mean(-links.logsumexp(1), words)
        return {
            "loss": tokens + network.options.fertility_weight * fertility + aligner,
            "token_loss": tokens,
            "fertility_loss": fertility,
            "alignment_loss": aligner,
        }
