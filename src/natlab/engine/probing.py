"""More from a model than its translation: candidates, drafts and forced scores, as token ids.
It all runs in plain PyTorch, and so never waits for an export."""

from collections.abc import Sequence

import torch
from torch import Tensor

from natlab.data.vocabulary import FIRST_WORD
from natlab.engine.batching import to_device
from natlab.engine.bound import BoundSearch
from natlab.engine.decode import Output, Searcher, batch_rows, framed
from natlab.engine.device import Runtime
from natlab.engine.route import Route
from natlab.engine.translator import Sources
from natlab.methods.base import State


class _Listing(BoundSearch):
    def begin(self, source: Tensor) -> State:
        return self.model.start_candidates(source, self.decode)


class Lister(Searcher):
    """Searches as another does, and gives each sentence's best `count` candidates."""

    def __init__(self, other: Searcher, count: int) -> None:
        super().__init__(other.model, other.decode, Runtime(other.runtime.device), other.batch_size)
        listing = _Listing(other.model, other.decode, other.route.search.lexicon)
        self.route, self.count = Route(listing, self.runtime), count

    def outputs(self, state: State) -> list[Output]:
        found = self.model.candidates(state, self.decode, self.count)
        return [Output(row[0].ids if row else [], {}, row) for row in found]


@torch.no_grad()
def drafts_of(searcher: Searcher, source: Sequence[int]) -> list[list[int]]:
    """After each step, and after the start if that wrote anything. The last is the translation."""
    search, model, decode = searcher.route.search, searcher.model, searcher.decode
    state, drafts = search.start(to_device(framed([source]), searcher.runtime.device)), []
    while "done" in state and not state["done"].all():
        drafts += model.draft_of(state, decode)
        state = search.step(state, len(drafts))
    wrote = bool(drafts) and any(index >= FIRST_WORD for index in drafts[0])
    return drafts[0 if wrote else 1 :] + model.finish(state, decode)


@torch.no_grad()
def forced_scores(searcher: Searcher, sources: Sources, targets: Sources) -> list[float]:
    widths = [max(map(len, pair)) + 2 for pair in zip(sources, targets, strict=True)]
    order = sorted(range(len(widths)), key=lambda index: -widths[index])
    scores: dict[int, float] = {}
    while (done := len(scores)) < len(order):
        batch = order[done : done + batch_rows(searcher.batch_size, widths[order[done]])]
        sides = (framed([side[index] for index in batch]) for side in (sources, targets))
        found = searcher.model.log_probability(
            *(to_device(s, searcher.runtime.device) for s in sides)
        )
        scores |= zip(batch, found.tolist(), strict=True)
    return [scores[index] for index in range(len(order))]
