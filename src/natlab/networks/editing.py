"""Decoders that read a draft of any length, and say what is missing from its gaps."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from natlab.networks.base import Network
from natlab.networks.parallel import MaskOptions, Parallel
from natlab.ops.edits import with_next
from natlab.ops.shapes import precise
from natlab.parts.dense import Linear
from natlab.parts.layer import initialise
from natlab.parts.options import ModelOptions

MOST_MASKS = 255  # that one round puts into one gap


@dataclass(frozen=True, kw_only=True)
class EditorOptions(MaskOptions):
    length_weight: float = 0.0  # above 0, a length predictor sizes the first draft


class Editor(Parallel):
    """It deletes words, opens gaps for new ones, and fills those as it would any masks."""

    def __init__(self, shape: ModelOptions, options: Any, vocabulary_size: int) -> None:
        super().__init__(shape, options, vocabulary_size)
        self.deleter = initialise(nn.Linear(shape.dim, 2, bias=False), shape)
        self.counter = initialise(nn.Linear(2 * shape.dim, MOST_MASKS + 1, bias=False), shape)
        if not options.length_weight:
            del self.length

    def deletions(self, hidden: Tensor) -> Tensor:  # [batch, time, dim] -> [batch, time, 2]
        """The logits of keeping and of deleting each token."""
        return precise(self.deleter(hidden))

    def insertions(self, hidden: Tensor) -> Tensor:  # [batch, time, dim] -> [batch, time, counts]
        """The logits of how many words are missing after each token."""
        return precise(self.counter(with_next(hidden)))


class Inserter(Network):
    """It predicts a word for each gap, or BLANK if none is missing."""

    def __init__(self, shape: ModelOptions, options: Any, vocabulary_size: int) -> None:
        super().__init__(shape, options, vocabulary_size)
        self.joiner = initialise(Linear(2 * shape.dim, shape.dim), shape)

    def gaps(self, hidden: Tensor) -> Tensor:  # both [batch, time, dim]
        """The state of the gap after each token."""
        return self.joiner(with_next(hidden))
