"""A training folder: the state to resume from, and the best weights so far."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from natlab.engine.options import TrainingOptions
from natlab.engine.tensors import Damaged, load_tensors, save_tensors
from natlab.errors import UserError
from natlab.files import check_format

FORMAT = 2


@dataclass
class Progress:
    """With the optimiser's tensors, all that the next update depends on."""

    update: int = 0
    position: tuple[int, int] = (0, 0)  # in the stream of batches
    first_loss: float | None = None
    validations: list[tuple[float, int]] = field(default_factory=list)  # BLEU and update
    scheduled: bool = True  # whether the updates so far depended on how many there will be
    lengths: dict[str, Any] = field(default_factory=dict)  # `model` settings raised to fit the data
    bucketed: bool = False  # how batches are packed: settled at the start, whatever runs the rest

    def best(self, count: int | None) -> list[tuple[float, int]]:
        """Best first; of equals, the later."""
        return sorted(self.validations, reverse=True)[:count]

    def stalled(self, patience: int) -> bool:
        # A score of zero is no plateau: a large model takes a while to earn its first 4-gram.
        scores = [bleu for bleu, _ in self.validations]
        return any(scores) and 0 < patience < len(scores) - scores.index(max(scores))

    def continued_as(self, options: TrainingOptions) -> "Progress | None":
        """What a training of another length would have noted by this update. None if it would
        have taken other steps, validated where this one did not, or stopped earlier."""
        scores = {update: bleu for bleu, update in self.validations}
        due = list(filter(options.validates, range(1, self.update + 1)))
        if self.scheduled or self.update > options.updates or not scores.keys() >= set(due):
            return None
        progress = replace(self, validations=[])
        for update in due:
            progress.validations.append((scores[update], update))
            if update < self.update and progress.stalled(options.patience):
                return None
        return progress


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.last = folder / "last.safetensors"

    def _snapshot(self, update: int) -> Path:
        return self.folder / f"best-{update}.safetensors"

    def _kept(self, progress: Progress, options: TrainingOptions) -> list[int]:
        """The updates whose weights are kept. A longer training that validates less often would
        choose other ones as its best, and none would count a last validation out of turn."""
        spare = options.may_validate_less_often and not progress.scheduled
        out_of_turn = progress.update % options.interval > 0 and options.validates(progress.update)
        count = options.average + (out_of_turn and not progress.scheduled)
        return [update for _, update in progress.best(None if spare else count)]

    def save(
        self, tensors: dict[str, Tensor], progress: Progress, options: TrainingOptions
    ) -> None:
        kept = set(map(self._snapshot, self._kept(progress, options)))
        if self._snapshot(progress.update) in kept:
            weights = {name: t for name, t in tensors.items() if name.startswith("weights")}
            save_tensors(self._snapshot(progress.update), weights)
        save_tensors(self.last, tensors, json.dumps({"format": FORMAT, **asdict(progress)}))
        # Only now: until the new state stood, the old one might have needed them.
        for path in set(self.folder.glob("best-*")) - kept:
            path.unlink()

    def load(self, whole: bool = True) -> tuple[dict[str, Tensor], Progress] | None:
        """Unless `whole`, without the tensors."""
        if not self.last.exists():
            return None
        with self._advising():
            return self._read(whole)

    def _read(self, whole: bool) -> tuple[dict[str, Tensor], Progress]:
        tensors, text = load_tensors(self.last, whole=whole)
        try:
            facts = json.loads(text)
            check_format(facts.pop("format"), FORMAT, self.last, oldest=1)
            facts["position"] = tuple(facts["position"])
            facts["validations"] = [tuple(pair) for pair in facts["validations"]]
            return tensors, Progress(**facts)
        except (ValueError, KeyError, TypeError):
            raise Damaged(f"{self.last} is damaged: its header cannot be read.") from None

    @contextmanager
    def _advising(self) -> Iterator[None]:
        """Starting again unasked would overwrite what is left of days of training."""
        try:
            yield
        except Damaged as error:
            raise UserError(
                f"{error} Restore it from a copy, or delete {self.last.name} in that folder to "
                "train again from the start."
            ) from None

    def take_over(
        self, folders: Iterable[Path], options: TrainingOptions, lengths: dict[str, Any]
    ) -> Path | None:
        """Start from whichever training of another length has gone furthest along this one's own
        way, and return its folder. It may still be running."""
        reached = {}
        for other in map(Checkpoints, sorted(folders)):
            with _passing_over():
                if other.last.exists():
                    reached[other] = other._read(whole=False)[1].update
        for other in sorted(reached, key=reached.__getitem__, reverse=True):
            with _passing_over():
                tensors, theirs = other._read(whole=True)
                if (progress := theirs.continued_as(options)) and progress.lengths == lengths:
                    needed = [update for _, update in progress.best(options.average)]
                    for update in set(self._kept(progress, options)) - {progress.update}:
                        if update in needed or other._snapshot(update).exists():
                            weights, _ = load_tensors(other._snapshot(update))
                            save_tensors(self._snapshot(update), weights)
                    self.save(tensors, progress, options)
                    return other.folder
                logging.info(f"{other.folder} took another course, and is not continued.")
        return None

    def snapshots(self, updates: list[int]) -> Iterator[dict[str, Tensor]]:
        with self._advising():
            yield from (load_tensors(self._snapshot(update))[0] for update in updates)

    def clear(self) -> None:
        for path in [self.last, *self.folder.glob("best-*")]:
            path.unlink(missing_ok=True)


@contextmanager
def _passing_over() -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        logging.warning(f"{error} That training is not continued.")
