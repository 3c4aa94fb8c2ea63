"""The decoding driver: token ids in, token ids out, for any method."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from natlab.data.lexicon import Lexicon
from natlab.data.vocabulary import BOS, EOS, PAD
from natlab.engine.batching import to_bucket, to_device
from natlab.engine.bound import BoundSearch
from natlab.engine.capture import bucket
from natlab.engine.compiled.graphs import NotExportable
from natlab.engine.device import Runtime
from natlab.engine.route import Route
from natlab.errors import UserError
from natlab.methods.base import Candidate, Method, State

log = logging.getLogger(__name__)
USUAL_LENGTH = 32  # batches of longer sentences hold fewer, to bound memory


@dataclass(frozen=True)
class Output:
    ids: list[int]
    details: dict[str, Any]
    candidates: Sequence[Candidate] = ()  # only where they were asked for


def batch_rows(batch_size: int, width: int) -> int:
    """How many sentences of this width go into one batch."""
    return max(batch_size * USUAL_LENGTH // max(width, USUAL_LENGTH), 1)


def framed(rows: Sequence[Sequence[int]]) -> np.ndarray:  # [batch, time] with BOS, EOS and PAD
    ids = np.full((len(rows), max(map(len, rows)) + 2), PAD)
    for padded, row in zip(ids, rows, strict=True):
        padded[: len(row) + 2] = [BOS, *row, EOS]
    return ids


class Searcher:
    def __init__(
        self,
        model: Method,
        decode: Any,
        runtime: Runtime,
        batch_size: int = 128,
        lexicon: Lexicon | None = None,
    ) -> None:
        self.model, self.decode, self.runtime, self.batch_size = model, decode, runtime, batch_size
        self.route = Route(BoundSearch(model, decode, lexicon), runtime)
        self.detailed = True

    @torch.no_grad()
    def __call__(
        self, sources: Sequence[Sequence[int]], drafts: Sequence[Sequence[int]] | None = None
    ) -> list[Output]:
        """Translate sources, or edit a draft for each; all are given without BOS and EOS. The
        results are in the same order."""
        self.route.expect(len(sources), self.batch_size)
        outputs: dict[int, Output] = {}
        # Longest first: memory runs out at once or never, and later batches reuse it.
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        while len(outputs) < len(order):
            done = len(outputs)
            width = len(sources[order[done]]) + 2
            rows = self._most_rows(width)
            batch = order[done : done + self.route.choose(min(rows, len(order)), width)]
            ids = framed([sources[index] for index in batch])
            starts = framed([drafts[index] for index in batch]) if drafts else None
            with suppress(torch.OutOfMemoryError):
                try:
                    outputs |= {batch[row]: output for row, output in self._search(ids, starts)}
                except NotExportable as refusal:  # at a size that the export did not foresee
                    self.route.give_up(refusal)
                continue
            self._make_room(*ids.shape)
        return [outputs[index] for index in range(len(sources))]

    def _make_room(self, rows: int, width: int) -> None:
        if self.runtime.make_room():
            return
        if rows == 1:
            raise UserError(
                f"One sentence of {width} pieces does not fit the GPU's memory. "
                "Narrow the search, or use a card with more."
            )
        self.batch_size //= 2
        log.warning(f"Out of GPU memory: the batch size is now {self.batch_size}.")

    def _most_rows(self, width: int) -> int:
        if self.runtime.graphs:  # so that the full batches of one bucket have one shape
            width = to_bucket(np.full((1, width), PAD), 1).shape[1]
        return batch_rows(self.batch_size, width)

    def _rows_for(self, count: int) -> int:
        return bucket(count, 1) if self.runtime.graphs else count

    def _search(self, ids: np.ndarray, drafts: np.ndarray | None) -> Iterator[tuple[int, Output]]:
        rows = np.arange(len(ids))  # the sentence in each row of the state; spare rows come last
        if self.runtime.graphs:
            ids = to_bucket(ids, min(bucket(len(ids), 4), self._most_rows(ids.shape[1])))
        held = len(ids)
        state = self.route.start(to_device(ids, self.runtime.device))
        if drafts is not None:
            given = to_device(to_bucket(drafts, held), self.runtime.device)
            state = self.model.from_drafts(state, given)
        steps = 0
        while "done" in state:
            done = state["done"].tolist()[: len(rows)]
            if not (going := done.count(False)):
                break
            # Leaving costs a copy of the state, so finished sentences leave in groups.
            if going < len(rows) and self._rows_for(going) <= 0.6 * held:
                yield from (p for p in self._finish(state, rows, held) if p[0] in rows[done])
                active = np.flatnonzero(np.logical_not(done))
                rows, held = rows[active], self._rows_for(going)
                state = self._keep(state, np.resize(active, held))
            steps += 1
            state = self.route.step(state, bucket(steps, 1, 16) if self.runtime.graphs else steps)
        yield from self._finish(state, rows, held)

    def _keep(self, state: State, rows: np.ndarray) -> State:
        index = to_device(rows, self.runtime.device)
        each = (len(state["done"]), -1)
        return {
            name: t.unflatten(0, each).index_select(0, index).flatten(0, 1)
            if t.dim()
            else t.clone()
            for name, t in state.items()
        }

    def _finish(self, state: State, rows: np.ndarray, held: int) -> Iterator[tuple[int, Output]]:
        if held > len(rows):  # the spare rows of a bucket
            state = {k: t[: len(t) // held * len(rows)] if t.dim() else t for k, t in state.items()}
        return zip(rows.tolist(), self.outputs(state), strict=True)

    def outputs(self, state: State) -> list[Output]:
        ids = self.model.finish(state, self.decode)
        details = self.model.details(state, self.decode) if self.detailed else None
        return list(map(Output, ids, details or [{} for _ in ids]))
