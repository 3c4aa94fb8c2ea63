"""Predicting the target's words in place, in one pass, and its length."""

from collections.abc import Callable

import torch
from torch import Tensor

from natlab.data.vocabulary import MASK, PAD
from natlab.networks.base import Network
from natlab.networks.parallel import Parallel
from natlab.objectives.base import Batch, Objective, Terms, layer_mean
from natlab.objectives.mixing import mixes, some_truth
from natlab.ops.select import lowest
from natlab.ops.shapes import interior
from natlab.parts.transformer import Memory

# From states [batch, time, dim] and the scored positions [batch, time] to the loss at each.
type Losses = Callable[[Parallel, Batch, Tensor, Tensor], Tensor]


def cross_entropy(network: Parallel, batch: Batch, hidden: Tensor, scored: Tensor) -> Tensor:
    return network.embedding.cross_entropy(hidden, batch.target, scored, batch.smoothing)


def with_length(network: Parallel, batch: Batch, memory: Memory, tokens: Tensor) -> Terms:
    """Add the length predictor's loss to that of the `tokens`, a scalar."""
    length = batch.sentence_mean(network.length.loss(memory, batch.lengths))
    total = tokens + network.options.length_weight * length
    return {"loss": total, "token_loss": tokens, "length_loss": length}


def some_words(network: Network, batch: Batch, fewest: int = 1) -> Tensor:  # [batch, time]
    """From `fewest` words of each target to all, each count as often as any other."""
    words = interior(batch.lengths, batch.target.shape[1])
    counts = words.sum(1) + 1 - fewest
    count = (network.noise.uniform("count", (len(words),)) * counts).long() + fewest
    return lowest(network.noise.uniform("mask", words.shape), words, count)


class FillAll(Objective[Parallel]):
    """No word is shown. Subclasses show some, and any of them takes any `losses`."""

    has_likelihood = True

    def __init__(self, losses: Losses = cross_entropy) -> None:
        self.losses = losses

    def inputs(self, network: Parallel, batch: Batch, memory: Memory) -> tuple[Tensor, Tensor]:
        """The decoder's input, [batch, time, dim], and the positions to score, [batch, time]."""
        width = batch.target.shape[1]
        inputs = network.inputs(batch.source, batch.lengths[:, None], width)
        return inputs, interior(batch.lengths, width)

    def __call__(self, network: Parallel, batch: Batch) -> Terms:
        memory = network.encode(batch.source)
        inputs, scored = self.inputs(network, batch, memory)
        truth = some_truth(network, batch.target, scored) if mixes(network) else None
        scored = scored if truth is None else scored & (truth == PAD)
        layers = network.decoder.predictions(inputs, batch.target != PAD, memory, truth=truth)
        losses = layer_mean([self.losses(network, batch, hidden, scored) for hidden in layers])
        return with_length(network, batch, memory, batch.token_mean(losses, scored))


class FillSome(FillAll):
    """A random number of words are masked."""

    def inputs(self, network: Parallel, batch: Batch, memory: Memory) -> tuple[Tensor, Tensor]:
        masked = some_words(network, batch)
        return network.embedding(batch.target.masked_fill(masked, MASK)), masked


class FillGlancing(FillAll):
    """More words are shown where a first pass gets more wrong. It needs `Glancing` options."""

    has_likelihood = True

    def scheduled(self, network: Parallel) -> bool:
        return True

    @torch.no_grad()
    def hints(self, network: Parallel, batch: Batch, inputs: Tensor, memory: Memory) -> Tensor:
        """[batch, time] True where the target is shown."""
        words = interior(batch.lengths, batch.target.shape[1])
        with network.noise.rehearsal():
            hidden = network.decoder.parallel(inputs, batch.target != PAD, memory)
        errors = ((network.embedding.best(hidden, words)[1] != batch.target) & words).sum(1)
        count = (errors * network.options.ratio(batch.progress)).long()
        return lowest(network.noise.uniform("glance", words.shape), words, count)

    def inputs(self, network: Parallel, batch: Batch, memory: Memory) -> tuple[Tensor, Tensor]:
        inputs, words = super().inputs(network, batch, memory)
        hints = self.hints(network, batch, inputs, memory)
        return network.embedding(batch.target).where(hints[..., None], inputs), words & ~hints
