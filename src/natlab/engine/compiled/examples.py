"""The made-up sources that a search is exported with, and then checked on."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, PAD
from natlab.engine.bound import BoundSearch
from natlab.methods.base import State
from natlab.ops.shapes import fixed_shapes


def made_up(search: BoundSearch, rows: int, width: int) -> Tensor:  # [rows, width]
    """Sources of falling lengths, the same each time."""
    vocabulary, generator = search.model.blueprint.vocabulary_size, torch.Generator().manual_seed(0)
    words = torch.randint(FIRST_WORD, vocabulary, (rows, width), generator=generator)
    place, last = torch.arange(width), (width - 1 - torch.arange(rows)[:, None]).clamp_min(2)
    return words.where(place < last, PAD).where(place != last, EOS).where(place > 0, BOS)


def search_whole(route: Any, search: BoundSearch, source: Tensor) -> list[tuple[list[int], Any]]:
    """For each sentence its translation, and its row of the state's "tokens" if there is one."""
    with fixed_shapes():  # in which PyTorch uses the weights themselves, and no int8 copy
        state, steps = route.start(source), 0
        while "done" in state and not state["done"].all():
            state = route.step(state, steps := steps + 1)
    tokens = state["tokens"].tolist() if "tokens" in state else [None] * len(source)
    return list(zip(search.model.finish(state, search.decode), tokens, strict=True))


class Example(TorchFunctionMode):
    """A source, the state that it starts, and the size of the largest product in its search."""

    def __init__(self, search: BoundSearch, rows: int, width: int) -> None:
        self.source, self.largest = made_up(search, rows, width), 0
        with fixed_shapes(), self:  # so that every axis that can vary does
            self.state: State = search.start(self.source)
            if "done" in self.state:
                search.step(search.start(self.source), 1)

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if func is F.linear:
            self.largest = max(self.largest, result.numel())
        return result


def widest(long: Example, short: Example) -> tuple[float, float]:
    """The line through the two: so many numbers for a sentence, and so many for each token."""
    (x, y), (x0, y0) = ((e.source.shape[1], e.largest / len(e.source)) for e in (long, short))
    slope = (y - y0) / (x - x0)
    return y - slope * x, slope
