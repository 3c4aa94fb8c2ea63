"""An update's gradient, gathered over its batches, over the team, and over parts of a batch that
does not fit the device."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.engine.batching import filled, to_device
from natlab.engine.capture import Captured
from natlab.engine.device import Runtime
from natlab.engine.optimiser import Optimiser
from natlab.engine.recording import Tensors
from natlab.engine.team import Team
from natlab.errors import UserError
from natlab.files import fingerprint
from natlab.methods.base import Batch


class Share(NamedTuple):
    """Some rows of one of an update's batches."""

    source: np.ndarray  # [rows, source]
    target: np.ndarray  # [rows, time]
    key: int  # of the batch's random draws
    first_row: int = 0  # in the batch, so that each row keeps its own draws
    counted: bool = True

    @property
    def tokens(self) -> int:
        return int((self.target[:, 1:] != PAD).sum())

    @property
    def area(self) -> int:
        return len(self.source) * max(self.source.shape[1], self.target.shape[1])

    def part(self, index: int, parts: int) -> "Share":
        start, stop = (len(self.source) * n // parts for n in (index, index + 1))
        if start == stop:  # a process with no row still takes part in the sums
            return self._replace(source=self.source[:1], target=self.target[:1], counted=False)
        return Share(
            self.source[start:stop], self.target[start:stop], self.key, self.first_row + start
        )


class _SomeRows(Batch):
    """Some rows of a batch. Its means divide by the number of tokens that the whole batch scores,
    which for glancing or masking only a pass over every part can tell."""

    weights: Iterator[Tensor]  # of a token, in each of the loss's means in turn
    counts: list[Tensor]  # receives how many tokens each mean has here

    def token_mean(self, values: Tensor, scored: Tensor | None = None) -> Tensor:
        if scored is None:  # `token_share` is in proportion already
            return super().token_mean(values)
        scored = scored & self.counted[:, None]
        self.counts.append(scored.sum())
        return values.where(scored, 0).sum() * next(self.weights)


class _Update(NamedTuple):
    number: int
    tokens: int
    sentences: int


class Gradients:
    def __init__(self, optimiser: Optimiser, seed: int, runtime: Runtime, team: Team) -> None:
        self.optimiser, self.seed, self.runtime, self.team = optimiser, seed, runtime, team
        self.scheduled = optimiser.model.follows_schedule
        graphs = runtime.graphs if optimiser.model.loss_is_capturable else None
        capture = graphs, graphs.losses if graphs else 0, optimiser.working.dtype
        self.learn = Captured(self._learn, *capture, total=optimiser.gradient)
        self.count = Captured(self._count, *capture)
        self.too_large = np.inf  # the least area that has run out of memory
        self.counting = True  # until the loss is seen to have no mean that needs it

    def __call__(self, batches: Sequence[tuple[np.ndarray, np.ndarray]], number: int) -> Tensors:
        """Leave an update's gradient with the optimiser, and return the loss's terms."""
        shares = [
            Share(*batch, key=int(fingerprint(self.seed, number, index), 16) >> 1)
            for index, batch in enumerate(batches)
        ]
        update = _Update(number, sum(s.tokens for s in shares), sum(len(s.source) for s in shares))
        rank, size = self.team.rank, self.team.size
        dealt = len(shares) - len(shares) % size  # the rest are cut by rows
        totals: Tensors = {}
        for whole in shares[rank:dealt:size]:
            terms = self._attempt(self.learn, whole, update)
            if terms is None:
                terms = self._in_parts(whole, whole, update, Team())
            totals = _added(totals, terms)
        for whole in shares[dealt:]:
            totals = _added(
                totals, self._in_parts(whole.part(rank, size), whole, update, self.team)
            )
        if size > 1:
            self.team.add(self.optimiser.gradient)
            sums = self.team.add(torch.stack(list(totals.values())))
            totals = dict(zip(totals, sums, strict=True))
        return totals

    def _in_parts(self, own: Share, whole: Share, update: _Update, team: Team) -> Tensors:
        """Learn from this process's rows of a batch. The `team` holds the others."""
        counts = self._halving(self.count, own, update) if self.counting else {}
        self.counting = bool(counts)
        if not counts:
            return self._halving(self.learn, own, update)
        scored = team.add(counts["scored"]).clamp_min(1)
        return self._halving(self.learn, own, update, weights=whole.tokens / update.tokens / scored)

    def _halving(self, run: Captured, share: Share, update: _Update, **more: Tensor) -> Tensors:
        """The sum of the results of parts that are small enough."""
        waiting = [share]
        totals: Tensors = {}
        while waiting:
            share = waiting.pop(0)
            if (terms := self._attempt(run, share, update, **more)) is None:
                waiting[:0] = share.part(0, 2), share.part(1, 2)
            else:
                totals = _added(totals, terms)
        return totals

    def _attempt(
        self, run: Captured, share: Share, update: _Update, **more: Tensor
    ) -> Tensors | None:
        """None if the share is too large for the device; it has then added nothing."""
        source, target, rows = share.source, share.target, len(share.source)
        if share.area >= self.too_large and rows > 1:
            return None
        options = self.optimiser.options
        if self.runtime.graphs:
            source, target = filled(source, target, options.batch_tokens)
        done = (update.number - 1) / max(options.updates - 1, 1) if self.scheduled else np.nan
        parts = share.tokens / update.tokens, rows / update.sentences
        arrays = {
            "source": source,
            "target": target,
            "counted": np.arange(len(source)) < rows * share.counted,
            "scalars": np.array([*parts, done, options.label_smoothing], dtype=np.float32),
            "draws": np.array([share.key, share.first_row]),
        }
        with suppress(torch.OutOfMemoryError):
            return run({k: to_device(v, self.runtime.device) for k, v in arrays.items()} | more)
        if self.runtime.make_room():
            return self._attempt(run, share, update, **more)
        if rows == 1:
            raise UserError(
                f"One pair of {share.area} pieces does not fit the GPU's memory. "
                "Lower model.max_length or the model's size, or jobs_per_gpu."
            )
        self.too_large = share.area
        logging.warning(f"Out of GPU memory: batches of {share.area:,} tokens or more are split.")
        return None

    def _loss(
        self, given: Tensors, weights: Iterable[Tensor] | None
    ) -> tuple[Tensors, list[Tensor]]:
        """The terms and, of a part, how many tokens each mean has."""
        model = self.optimiser.model
        model.noise.begin(given["draws"][0], given["draws"][1], len(given["source"]))
        fields = given["source"], given["target"], given["counted"], *given["scalars"]
        counts: list[Tensor] = []
        if weights is None:
            batch = Batch(*fields)
        else:
            batch = _SomeRows(*fields)
            batch.weights, batch.counts = iter(weights), counts
        return model.loss(batch), counts

    @torch.no_grad()
    def _count(self, given: Tensors) -> Tensors:
        _, counts = self._loss(given, repeat(given["scalars"][0]))  # any weight will do
        return {"scored": torch.stack(counts)} if counts else {}

    def _learn(self, given: Tensors) -> Tensors:
        terms, _ = self._loss(given, given.get("weights"))
        minimised = terms.pop("minimised", terms["loss"])
        logged = {name: term.detach().float() for name, term in terms.items()}
        self.optimiser.accumulate(minimised)  # last, so that a failure leaves no trace
        return logged


def _added(totals: Tensors, terms: Tensors) -> Tensors:
    """In new tensors: a graph's results hold only until its next replay."""
    return {name: totals.get(name, 0) + term for name, term in terms.items()}
