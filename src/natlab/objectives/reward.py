"""MgMO's loss: the expected reward of one-pass samples, each scored on a random part of it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import MASK
from natlab.errors import at_most, not_negative
from natlab.networks.base import Layerwise
from natlab.networks.parallel import MaskOptions, Parallel
from natlab.objectives.base import Batch, Objective, Terms
from natlab.ops.gleu import gleu
from natlab.ops.projection import sample_tokens, token_log_probs
from natlab.ops.select import lowest
from natlab.ops.shapes import interior, within
from natlab.parts.length import SHORTEST
from natlab.parts.transformer import Memory


@dataclass(frozen=True, kw_only=True)
class RewardOptions(MaskOptions, Layerwise):
    length_weight: float = 1.0
    samples: int = 40
    length_window: int = 5  # sampled lengths stay this near the true one
    granularity: float = 8.0  # gamma: all but about 1 / gamma of the samples are scored whole
    sharpness: float = 0.005  # alpha, of the distribution over samples
    order: int = 6  # of the reward's n-grams

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("samples", "granularity", "sharpness", "order"):
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be above 0")
        not_negative(self, "length_window")
        at_most(self, samples=1000, order=100, length_window=4096)


def expected_reward(log_probs: Tensor, rewards: Tensor, sharpness: float) -> Tensor:
    """[batch, samples] -> [batch]"""
    return ((sharpness * log_probs).softmax(-1) * rewards).sum(-1)


class SampledReward(Objective[Parallel]):
    def sample_lengths(
        self, network: Parallel, memory: Memory, true: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Lengths and their log-probabilities, both [batch, samples]."""
        log_probs, lengths = network.length(memory)
        window = network.options.length_window
        draws = network.noise.uniform("length", (len(true), network.options.samples))
        classes = torch.searchsorted(log_probs.detach().exp().cumsum(1), draws.to(log_probs.dtype))
        sampled = (lengths[:, :1] + classes).clamp(true[:, None] - window, true[:, None] + window)
        sampled = sampled.clamp_min(SHORTEST)
        classes = (sampled - lengths[:, :1]).clamp(0, network.length.classes - 1)
        return sampled, log_probs.gather(1, classes)

    def sample_words(
        self, network: Parallel, batch: Batch, memory: Memory, lengths: Tensor, width: int
    ) -> tuple[Tensor, Tensor]:
        """Ids and their log-probabilities, both [batch, samples, width]."""
        # Samples of one length have one input, so each length in the window is decoded once.
        window, samples = network.options.length_window, network.options.samples
        shortest = (batch.lengths[:, None] - window).clamp_min(SHORTEST)
        choices = shortest + torch.arange(2 * window + 1, device=lengths.device)
        inputs = network.inputs(batch.source, choices, width)
        hidden = network.decoder.parallel(inputs, within(choices.flatten(), width), memory)
        hidden = hidden.unflatten(0, choices.shape)  # [batch, choices, width, dim]

        drawn = (choices[..., None] == lengths[:, None]).any(-1, keepdim=True)
        # Samples are scored by the distribution that they come from, the one over words. Were the
        # special ids in it, the model could raise its reward by hiding all its mass there.
        weight, words = network.embedding.weight, network.embedding.words
        wanted = interior(choices, width) & drawn
        draws = network.noise.uniform("words", (len(lengths), width, samples))[:, None]
        tokens = sample_tokens(hidden, weight, wanted, draws.expand(*wanted.shape, -1), words)
        log_probs, _ = token_log_probs(hidden, weight, tokens, wanted, words)
        own = (lengths - shortest)[:, None, None].expand(-1, 1, width, -1)
        return tokens.gather(1, own)[:, 0].mT, log_probs.gather(1, own)[:, 0].mT

    def scored_positions(
        self, network: Parallel, true: Tensor, lengths: Tensor, width: int
    ) -> Tensor:
        """[batch, samples, width]: a random part of the reference, and any overhang."""
        words = (true - 2)[:, None]
        share = network.options.granularity * network.noise.uniform("share", lengths.shape)
        count = ((share * words).long() + 1).minimum(words)
        keys = network.noise.uniform("scored", (*lengths.shape, width))
        chosen = lowest(keys, interior(true, width)[:, None], count)
        return chosen | ~within(lengths.minimum(true[:, None]) - 1, width)

    def __call__(self, network: Parallel, batch: Batch) -> Terms:
        options, memory, true = network.options, network.encode(batch.source), batch.lengths
        width = batch.target.shape[1] + options.length_window + 1
        lengths, length_log_probs = self.sample_lengths(network, memory, true)
        tokens, log_probs = self.sample_words(network, batch, memory, lengths, width)
        scored = self.scored_positions(network, true, lengths, width)

        reference = F.pad(batch.target, (0, width - batch.target.shape[1]))[:, None]
        sample, reference = (side.where(scored, MASK)[..., 1:] for side in (tokens, reference))
        true_words = (true - 2)[:, None].expand_as(lengths)
        rewards = gleu(sample, lengths - 2, reference, true_words, options.order)
        log_probs = length_log_probs + log_probs.where(scored & interior(lengths, width), 0).sum(-1)
        reward = expected_reward(log_probs, rewards, options.sharpness)

        length = batch.sentence_mean(network.length.loss(memory, true))
        weighted, mean = options.length_weight * length, batch.sentence_mean(reward)
        # The paper adds up the rewards. Logged so, they would dwarf every other system's loss.
        minimised = weighted - reward.where(batch.counted, 0).sum()
        terms = {"loss": weighted - mean, "reward": mean, "length_loss": length}
        return terms | {"minimised": minimised}
