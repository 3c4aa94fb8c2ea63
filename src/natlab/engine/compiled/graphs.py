"""What exporting a search gives."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from onnx import ModelProto

# How names in a graph begin: those of weights, of the state that comes in, and of what goes out.
WEIGHT, GIVEN, NEXT = "weights", "state.", "next."
HORIZON = "horizon"  # the step's number
LARGE = 20_000_000  # weights, from which a model's time goes into its matrix products


class NotExportable(Exception):
    """The message says what in the method stands in the way."""


class OnnxGraphs(NamedTuple):
    models: "list[ModelProto]"  # `start`, then `step` if the search has steps; without weights
    widest: tuple[float, float]  # numbers in the largest product: a sentence, and a source token
