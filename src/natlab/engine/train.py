"""The training loop."""

import logging
import math
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from natlab.data.shards import Corpus
from natlab.data.vocabulary import PAD
from natlab.engine import journal
from natlab.engine.batching import Batches
from natlab.engine.checkpoint import Checkpoints, Progress
from natlab.engine.decode import Searcher
from natlab.engine.device import Runtime, kernels_for_training
from natlab.engine.fitting import fitted_lengths, target_counts
from natlab.engine.gradient import Gradients
from natlab.engine.optimiser import Optimiser
from natlab.engine.options import TrainingOptions
from natlab.engine.recording import Tensors
from natlab.engine.team import Team
from natlab.errors import Interrupted, UserError
from natlab.methods.base import Blueprint, Method

OVERFLOWS_IN_A_ROW = 10


@dataclass(frozen=True, kw_only=True)
class Training:
    blueprint: Blueprint
    options: TrainingOptions
    corpus: Corpus
    seed: int
    folder: Path  # for the journal and checkpoints; of these settings and this data alone
    validate: Callable[[Searcher], float]  # higher is better
    keep_best: Callable[[Method], None] = lambda model: None  # given each new best
    shorter: Sequence[Path] = ()  # folders of trainings that differ in `updates` alone
    parents: Mapping[str, Method] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)  # for the journal's first event


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    caught: list[int] = []
    numbers = signal.SIGTERM, signal.SIGINT
    before = [signal.signal(number, lambda number, _: caught.append(number)) for number in numbers]
    try:
        yield caught
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def first_model(
    blueprint: Blueprint,
    lengths: Mapping[str, Any],
    corpus: Corpus,
    parents: Mapping[str, Method],
    seed: int,
) -> Method:
    """What a training starts from. `lengths` are the `model` settings that its corpus raises."""
    torch.manual_seed(seed)
    model = replace(blueprint, shape=replace(blueprint.shape, **lengths)).build()
    model.survey(lambda: target_counts(blueprint, corpus))
    model.inherit(parents)
    return model


class Trainer:
    def __init__(self, training: Training, runtime: Runtime, team: Team | None = None) -> None:
        self.training, self.options, self.runtime = training, training.options, runtime
        self.team = team or Team()
        self.checkpoints = Checkpoints(training.folder)
        blueprint, begun = training.blueprint, self.checkpoints.load(whole=False)
        lengths = begun[1].lengths if begun else fitted_lengths(blueprint, training.corpus)
        self.master = first_model(
            blueprint, lengths, training.corpus, training.parents, training.seed
        )
        dtype = runtime.dtype(self.options.precision, training=True)
        self.optimiser = Optimiser(self.master.to(runtime.device), self.options, dtype)
        self.model = self.optimiser.model.train()
        self.gradients = Gradients(self.optimiser, training.seed, runtime, self.team)
        self.searcher = Searcher(self.model, self.model.Decode(**self.model.quick_decode), runtime)

        training.folder.mkdir(parents=True, exist_ok=True)
        self.journal = journal.Journal(training.folder / journal.NAME)
        self.progress = Progress(lengths=lengths, bucketed=runtime.device.type == "cuda")
        self.batches = Batches(
            training.corpus, self.model, self.options.batch_tokens, training.seed, self._note_skips
        )
        self.batches.bucketed = self.progress.bucketed
        self.stream = iter(self.batches)
        self.recent: list[Tensors] = []  # of each update since the last log; still on the device
        self.tokens, self.seconds = 0, 0.0  # likewise
        self.spent = journal.spent([])
        self.route = runtime.route()  # as the journal last gave it

    def run(self) -> Method:
        """Train to the end, from the last checkpoint if there is one. Returns the fp32 model."""
        options = self.options
        log_every = min(max(options.updates // 100, 10), 100)
        with _noting_signals() as signals, kernels_for_training(self.optimiser.working.dtype):
            self._begin()
            progress, saved_at = self.progress, time.monotonic()
            while self.team.agree(not self._finished()):
                began, cpu = time.monotonic(), time.process_time()
                self.update()
                self.spent["cpu_seconds"] += time.process_time() - cpu
                validating, stopping = options.validates(progress.update), bool(signals)
                saving = validating or stopping or began - saved_at >= options.checkpoint_seconds
                if saving or progress.update % log_every == 0 or progress.update == 1:
                    self._log(began)
                else:
                    self.seconds += time.monotonic() - began
                if validating:
                    progress.validations.append((self._validate(), progress.update))
                    self._write("validation", bleu=progress.validations[-1][0], **self.spent)
                    if progress.best(1)[0][1] == progress.update:
                        self.training.keep_best(self.master)
                if saving:
                    self._save()
                    saved_at = time.monotonic()
                if stopping:
                    self.team.agree(False)
                    self._write("interrupted")
                    raise Interrupted(
                        f"Stopped at update {progress.update}. The same command carries on."
                    )
        return self._choose_weights()

    def follow(self) -> None:
        """Share in the leader's updates until it says stop. Only the leader writes."""
        with _noting_signals(), kernels_for_training(self.optimiser.working.dtype):
            self.team.agree()  # the leader has put the checkpoint in place
            self._resume()
            while self.team.agree():
                self.update()

    def update(self) -> None:
        """One update. It reads nothing from the device."""
        self.progress.update += 1
        update, options = self.progress.update, self.options
        batches = [next(self.stream) for _ in range(options.accumulate)]
        terms = self.gradients(batches, update)
        norm = self.optimiser.step(options.rate(update))
        if not self.team.rank:
            self.recent.append(terms | {"gradient_norm": norm})
            self.tokens += sum(int((target[:, 1:] != PAD).sum()) for _, target in batches)

    def tidy(self) -> None:
        """Delete the checkpoints of a finished training, unless a longer one could use them."""
        if self.progress.scheduled:
            self.checkpoints.clear()

    def _begin(self) -> None:
        machine = {
            "device": f"{self.team.size} x " * (self.team.size > 1) + self.runtime.describe(),
            "precision": str(self.optimiser.working.dtype).removeprefix("torch."),
            "route": self.route,
        }
        if not self.checkpoints.last.exists():
            size = {"updates": self.options.updates, "parameters": len(self.optimiser.weights)}
            self._write("started", format=journal.FORMAT, **size, **machine, **self.training.facts)
            self._take_over()
        self.team.agree()
        if self._resume():
            self._write("resumed", **machine)
            self.spent = journal.spent(journal.read_journal(self.journal.path))

    def _take_over(self) -> None:
        others, lengths = self.training.shorter, self.progress.lengths
        if earlier := self.checkpoints.take_over(others, self.options, lengths):
            self.journal.take_over(earlier / journal.NAME, self.options.validates)
            self._resume()
            # Its last validation may not count here, but the time up to it does.
            events = journal.read_journal(earlier / journal.NAME)
            reached = [event for event in events if event["update"] <= self.progress.update]
            self._write("saved", **journal.spent(reached))
            for _, update in self.progress.best(1):
                self.optimiser.take_mean(self.checkpoints.snapshots([update]))
                self.training.keep_best(self.master)

    def _resume(self) -> bool:
        if saved := self.checkpoints.load():
            tensors, self.progress = saved
            self.optimiser.load(tensors)
            self.batches.position = self.progress.position
            self.batches.bucketed = self.progress.bucketed
        return bool(saved)

    def _finished(self) -> bool:
        stalled = self.progress.stalled(self.options.patience)
        return stalled or self.progress.update >= self.options.updates

    def _write(self, event: str, **facts: Any) -> None:
        if (route := self.runtime.route()) != self.route:
            self.route = route
            self.journal.write("route", self.progress.update, route=route)
        self.journal.write(event, self.progress.update, **facts)

    def _note_skips(self, **counts: int) -> None:
        if self.team.rank:
            return
        self._write("skipped", **counts)
        for reason, setting in [
            ("too_long", "model.max_length"),
            ("unaligned", "options.upsample"),
        ]:
            if (share := counts[reason] / counts["pairs"]) > 0.01 and not self.batches.position[0]:
                logging.warning(
                    f"{share:.0%} of the pairs are skipped as too long. Raise {setting}."
                )

    def _log(self, began: float) -> None:
        """Read the recent updates from the device, and stop if they show divergence."""
        names = list(self.recent[0])
        table = torch.stack([value for row in self.recent for value in row.values()]).cpu()
        table = table.view(-1, len(names))
        sound = table[table.isfinite().all(1)]
        seconds = self.seconds + time.monotonic() - began
        speed = {
            "tokens_per_second": self.tokens / seconds,
            "updates_per_second": len(table) / seconds,
        }
        self.recent, self.tokens, self.seconds = [], 0, 0.0
        self.spent["seconds"] += seconds
        if self.optimiser.skipped_in_a_row >= min(OVERFLOWS_IN_A_ROW, self.options.updates / 2 + 1):
            self._diverge("the loss or its gradient is no longer finite")
        if len(sound):
            means = dict(zip(names, sound.mean(0).tolist(), strict=True))
            if self.progress.first_loss is None:
                self.progress.first_loss = means["loss"]
            first, chance = self.progress.first_loss, math.log(len(self.model.embedding.weight))
            if means["loss"] > first + max(abs(first), 2 * chance):
                self._diverge(f"the loss rose from {first:.3g} to {means['loss']:.3g}")
            rate, overflows = self.options.rate(self.progress.update), int(self.optimiser.skipped)
            self._write("loss", **means, lr=rate, overflows=overflows, **speed)

    def _diverge(self, sign: str) -> None:
        self._write("diverged", sign=sign)
        raise UserError(
            f"Training diverged by update {self.progress.update}: {sign}. "
            "Lower training.lr, lengthen training.warmup or set training.clip."
        )

    def _validate(self) -> float:
        with self.optimiser.validating():
            self._check_weights()
            return self.training.validate(self.searcher)

    def _check_weights(self) -> None:
        if not self.optimiser.working.isfinite().all():
            self._diverge("the weights are no longer finite")

    def _save(self) -> None:
        self._check_weights()
        if not self.options.validates(self.progress.update):
            self._write("saved", **self.spent)
        self.progress.position = self.batches.position
        self.progress.scheduled = self.gradients.scheduled or self.options.schedule == "linear"
        self.checkpoints.save(self.optimiser.state(), self.progress, self.options)

    def _choose_weights(self) -> Method:
        """The mean of the best checkpoints, unless the best alone validates higher, as it does
        when a short run is still climbing."""
        best = self.progress.best(self.options.average)
        bleu, updates = best[0][0], [update for _, update in best]
        self.optimiser.take_mean(self.checkpoints.snapshots(updates))
        if len(updates) > 1 and (averaged := self._validate()) >= bleu:
            bleu = averaged
        else:
            updates = updates[:1]
            self.optimiser.take_mean(self.checkpoints.snapshots(updates))
        self._write("finished", bleu=bleu, averaged=sorted(updates), **self.spent)
        return self.master.eval()
