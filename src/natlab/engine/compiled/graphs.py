"""What exporting a search gives."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from onnx import ModelProto

# How names in a graph begin: those of weights, of the state that comes in, and of what goes out.
WEIGHT, GIVEN, NEXT = "weights", "state.", "next."
HORIZON = "horizon"  # the step's number
# A graph holds a product whole. Larger ones than this gain nothing, and fall out of the cache.
MOST_NUMBERS = 1 << 24


class NotExportable(Exception):
    """The message says what in the method stands in the way."""


class Graphs(NamedTuple):
    models: "list[ModelProto]"  # `start`, then `step` if the search has steps; without weights
    widest: tuple[float, float]  # numbers in the largest product: a sentence, and a source token

    def most_rows(self, width: int) -> int:
        """How many sources of this width a batch should hold."""
        return max(int(MOST_NUMBERS / max(self.widest[0] + self.widest[1] * width, 1)), 1)
