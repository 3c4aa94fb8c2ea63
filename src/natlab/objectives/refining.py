"""Rewriting a whole draft: the last pass's output, or a damaged copy of the target."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import MASK
from natlab.errors import at_most, between
from natlab.networks.parallel import MaskOptions, Parallel
from natlab.objectives.base import Batch, Objective, Terms
from natlab.objectives.filling import cross_entropy, with_length
from natlab.ops.projection import sample_tokens
from natlab.ops.shapes import interior


@dataclass(frozen=True, kw_only=True)
class RefineOptions(MaskOptions):
    passes: int = 4
    sampled: bool = True  # a pass reads a sample of the one before; False reads its best words
    denoising: float = 0.5  # the chance that it reads a corrupted target instead
    corruption: float = 0.33  # the chance for each word there

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.passes < 1:
            raise ValueError("passes must be at least 1")
        at_most(self, passes=64)
        between(self, denoising=(0, 1), corruption=(0, 1))


def corrupted(
    target: Tensor,  # all [batch, time]
    words: Tensor,  # False at BOS, EOS and padding, which stay
    draws: Tensor,  # uniform in [0, 1)
    strangers: Tensor,  # random words
    rate: float,
) -> Tensor:
    """From left to right, a word is replaced, copied over the next, or swapped with the next, each
    with a third of `rate`. What was copied or swapped may be so again."""
    replaced = words & (draws < rate / 3)
    moved = words & words.roll(-1, 1) & ~replaced & (draws < rate)
    swapped = moved & (draws >= 2 * rate / 3)
    place = torch.arange(target.shape[1], device=target.device)
    origins = place.where(~moved.roll(1, 1), 0).cummax(1).values  # of the word that arrives here
    return strangers.where(replaced, target.roll(-1, 1).where(swapped, target.gather(1, origins)))


class Refine(Objective[Parallel]):
    """The first pass reads masks, and every pass is scored on every word."""

    def __call__(self, network: Parallel, batch: Batch) -> Terms:
        memory, passes = network.encode(batch.source), network.options.passes
        keys, words = network.decoder.read(memory), interior(batch.lengths, batch.target.shape[1])
        draft, losses = batch.target.masked_fill(words, MASK), []
        for number in range(1, passes + 1):
            hidden = network.read(draft, memory, keys)
            losses.append(batch.token_mean(cross_entropy(network, batch, hidden, words), words))
            if number < passes:
                draft = self.next_draft(network, batch, hidden, words, number)
        return with_length(network, batch, memory, torch.stack(losses).mean())

    def next_draft(
        self, network: Parallel, batch: Batch, hidden: Tensor, words: Tensor, number: int
    ) -> Tensor:  # [batch, time]
        def draw(name: str) -> Tensor:
            return network.noise.uniform(f"{name} {number}", words.shape)

        options, embedding = network.options, network.embedding
        denoised = draw("denoise")[:, :1] < options.denoising
        own, ids = words & ~denoised, embedding.words
        if options.sampled:
            guess = sample_tokens(hidden, embedding.weight, own, draw("sample")[..., None], ids)
        else:
            guess = embedding.likeliest(hidden, own, 1, normalised=False)[1]
        strangers = ids.start + (draw("stranger") * (ids.stop - ids.start)).long()
        damaged = corrupted(batch.target, words, draw("damage"), strangers, options.corruption)
        return guess[..., 0].where(own, damaged)
