"""A length predictor, and a decoder with one position for each token."""

from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.errors import not_negative
from natlab.networks.base import Network, NoOptions
from natlab.ops.shapes import interior, longest
from natlab.parts.copy import SoftCopy, fairseq_copy, uniform_copy
from natlab.parts.length import LengthPredictor
from natlab.parts.masks import all_masks
from natlab.parts.options import ModelOptions
from natlab.parts.transformer import Memory


@dataclass(frozen=True, kw_only=True)
class ParallelOptions(NoOptions):
    inputs: Literal["masks", "uniform_copy", "soft_copy", "fairseq_copy"] = "masks"
    length_weight: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        not_negative(self, "length_weight")


@dataclass(frozen=True, kw_only=True)
class MaskOptions(ParallelOptions):
    """For a network that reads drafts, in which an unknown word can only be a mask."""

    inputs: Literal["masks"] = "masks"


class Parallel(Network):
    def __init__(self, shape: ModelOptions, options: Any, vocabulary_size: int) -> None:
        super().__init__(shape, options, vocabulary_size)
        self.length = LengthPredictor(shape)
        nearest = fairseq_copy if options.inputs == "fairseq_copy" else uniform_copy
        self.copy = SoftCopy() if options.inputs == "soft_copy" else nearest

    def inputs(self, source: Tensor, lengths: Tensor, width: int) -> Tensor:
        """With no word known: [batch, source], [batch, K] -> [batch * K, width, dim]"""
        if self.options.inputs == "masks":
            return self.embedding(all_masks(lengths.flatten(), width))
        return self.copy(self.embedding.source(source), source != PAD, lengths, width).flatten(0, 1)

    def likeliest_lengths(self, memory: Memory, count: int) -> tuple[Tensor, int]:
        """[batch, count], and a width that holds them."""
        lengths = self.length.likeliest(memory, count)
        return lengths, longest(lengths, self.shape.length_limit(memory.real.shape[1]))

    def likelihood(self, source: Tensor, target: Tensor) -> Tensor:
        """[batch] log p of each target's length, and of its words in one pass."""
        memory, lengths, width = self.encode(source), (target != PAD).sum(1), target.shape[1]
        inputs, words = self.inputs(source, lengths[:, None], width), interior(lengths, width)
        hidden = self.decoder.parallel(inputs, target != PAD, memory)
        losses = self.embedding.cross_entropy(hidden, target, words, 0).where(words, 0)
        return self.length.chances(memory, lengths[:, None])[:, 0] - losses.sum(1)
