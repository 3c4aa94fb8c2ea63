"""Choosing among the trials of a tuned system."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from natlab.errors import UserError
from natlab.files import copy, optional_json, read_json, write_json
from natlab.layout import SystemLayout
from natlab.stages.base import Incidental, Job, Output
from natlab.stages.trainings import show_training

FORMAT = 1


@dataclass(frozen=True)
class Trial:
    name: str
    values: dict[str, Any]  # by keys such as training.lr
    model: Path
    tuning: Path  # its scores on the validation set


@dataclass(frozen=True, kw_only=True)
class Choose(Job):
    """Make the best trial on the validation set the system; of equals, the first listed wins."""

    restores = False  # it also links the winner's journal
    trials: list[Trial]
    store: Incidental[Path]
    model: Output
    tuning: Output
    record: Output

    def run(self) -> None:
        scored = {trial.name: read_json(trial.tuning) for trial in self.trials}
        tried = [
            {
                "trial": trial.name,
                "values": trial.values | row["decode"],
                "bleu": row["bleu"],
                "diverged": scored[trial.name].get("diverged"),
            }
            for trial in self.trials
            for row in scored[trial.name]["tried"]
        ]
        if not (able := [row for row in tried if not row["diverged"]]):
            raise UserError(
                f"Every trial diverged, as in {tried[0]['trial']}: {tried[0]['diverged']}. "
                "Try a lower training.lr, a longer training.warmup or training.clip."
            )
        best = max(able, key=lambda row: row["bleu"])
        winner = next(trial for trial in self.trials if trial.name == best["trial"])
        copy(winner.model, self.model)
        copy(winner.tuning, self.tuning)
        record = {"format": FORMAT, "winner": winner.name, "chosen": best["values"]}
        write_json(self.record, record | {"tried": [r | {"winner": r is best} for r in tried]})
        self.show()

    def show(self) -> None:
        """Link the system to the winner's training, if it had one."""
        facts = (optional_json(self.model / "model.json") or {}).get("facts", {})
        if name := facts.get("fingerprint"):
            show_training(SystemLayout(self.model.parent), self.store / "training" / name)
