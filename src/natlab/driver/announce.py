"""Saying, as a run starts, what it will train and why."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from natlab.driver.changes import change, differences, own_changes
from natlab.driver.forecast import Forecast
from natlab.files import optional_json
from natlab.jobs import Task
from natlab.layout import SystemLayout
from natlab.stages.train import Train
from natlab.stages.trainings import Stored
from natlab.stages.trials import Choose

UNSURE = "unsure"  # the store has the weights, unless the data has changed in a way not recorded
HASHES = {"train": "the training data", "valid": "the validation set", "bpe": "the vocabulary"}
AGAIN = "started again, as the store has no checkpoint of it"
DATA_SETTINGS = ("preset", "source", "target", "bpe")
SHOWN = 3  # reasons or jobs in one line


class Dependence(NamedTuple):
    """On a system, or on the result of a job that is no system's."""

    on: str
    winner: bool = False  # whether it is open which of that system's trials wins

    def __str__(self) -> str:
        return "it depends on " + (f"which trial of {self.on} wins" if self.winner else self.on)


type Reason = str | Dependence


def first_few(texts: Iterable[Reason], between: str = ", ") -> str:
    found = list(dict.fromkeys(map(str, texts)))
    more = [f"and {len(found) - SHOWN} more"] * (len(found) > SHOWN)
    return between.join(found[:SHOWN] + more)


def _settings_changed(job: Train, earlier: Stored) -> list[Reason]:
    return [change(key, *values) for key, values in job.changes(earlier.settings).items()]


class Reasons:
    def __init__(self, forecast: Forecast) -> None:
        self.forecast, self.known = forecast, dict[Task, list[Reason]]()

    def __call__(self, task: Task) -> list[Reason]:
        """Why a training will run, or why a job before one may give something new."""
        if task not in self.known:
            find = self._training if isinstance(task.job, Train) else self._job
            stale = not self.forecast.ledger.is_current(task.step)
            self.known[task] = list(dict.fromkeys(find(task))) if stale else []
        return self.known[task]

    def _earlier(self, job: Train) -> Stored | None:
        """The training that this system last stood for."""
        system = SystemLayout(job.model.parent)
        names = [system.journal.resolve().parent.name]
        names += system.training.read_text().split() if system.training.exists() else []
        stored = (Stored.read(job.store / "training" / name) for name in names)
        return next(filter(None, chain(stored, (own for _, own in job.own_models()))), None)

    def _training(self, task: Task) -> list[Reason]:
        assert isinstance(task.job, Train)
        folder = self.forecast.folder(task)
        return (
            self._with_data(task, task.job, folder) if folder else self._before_data(task, task.job)
        )

    def _with_data(self, task: Task, job: Train, folder: Path) -> list[Reason]:
        """Its data and parents are there, so its place in the store is known."""
        now = self.forecast.hashes(task)
        if job.needs_no_training(folder, now):
            return []
        if (folder / "last.safetensors").exists():
            return ["resumed"]
        if not (earlier := self._earlier(job)):
            return ["new"]
        changed = (key for key in now if now[key] != earlier.hashes.get(key))
        data = (f"{HASHES.get(key, f'its {key} parent')} changed" for key in changed)
        return [*_settings_changed(job.chosen(), earlier), *data] or [AGAIN]

    def _before_data(self, task: Task, job: Train) -> list[Reason]:
        """Its data or a parent is yet to be made, and may come out as it was."""
        alike = any(s.model.exists() and not job.changes(s.settings) for s in self.forecast.stored)
        if alike and self.forecast.outputs(task):
            return []
        if not (earlier := self._earlier(job)):
            return ["new"]
        reasons, upstream = _settings_changed(job, earlier), self._upstream(task)
        certain = [reason for reason in upstream if reason != UNSURE]
        if reasons and not alike:
            return reasons + certain
        if upstream != [UNSURE]:
            return reasons + (certain or ["its data changed"])
        if reasons or earlier.model.exists() or any(job.own_models()):
            return [UNSURE]
        return ["resumed" if (earlier.folder / "last.safetensors").exists() else AGAIN]

    def _upstream(self, task: Task) -> list[Reason]:
        forecast, reasons = self.forecast, list[Reason]()
        unknown = (path for path in task.step.inputs if not forecast.expected(path))
        for maker in dict.fromkeys(filter(None, map(forecast.makers.get, unknown))):
            if isinstance(maker.job, Choose):
                open_race = self._upstream(maker) != [UNSURE] or self._has_other_trials(maker)
                name = maker.wildcards["system"]
                reasons.append(Dependence(name, winner=True) if open_race else UNSURE)
            elif not isinstance(maker.job, Train):
                reasons += self(maker)
            elif self(maker) in ([], [UNSURE]):
                reasons.append(UNSURE)
            else:
                reasons.append(Dependence(maker.wildcards["system"]))
        return list(dict.fromkeys(reasons))

    def _has_other_trials(self, task: Task) -> bool:
        receipt = self.forecast.earlier_receipt(task)
        return not receipt or receipt["settings"] != task.step.settings

    def _job(self, task: Task) -> list[Reason]:
        reasons, own = self._upstream(task), own_changes(self.forecast, task)
        if own is None and not any(self.forecast.earlier_outputs(task)):
            return reasons or ["its data is new"]
        # The job may give what it gave before, as after saving a file with other line ends.
        reasons += (f"{reason}, if that changes its data" for reason in own or [])
        return reasons or [UNSURE]


class Announcement:
    def __init__(self, forecast: Forecast, study: dict[str, Any]) -> None:
        """Make it before anything is put aside, or `study` is saved as study.json."""
        self.forecast, why = forecast, Reasons(forecast)
        self.reasons = {task: why(task) for task in forecast.tasks if isinstance(task.job, Train)}
        # An earlier release left no receipts, but its settings tell something.
        if (old := optional_json(forecast.layout.settings) or study)["format"] == 1:
            old = {"preset": "classic"} | old
            changes = chain(*(differences(old[key], study[key], key) for key in DATA_SETTINGS))
            for changed in list(changes)[:1]:
                self.reasons |= {t: [changed] for t, why in self.reasons.items() if why == [UNSURE]}

    def _needed(self, targets: list[Path]) -> set[Task]:
        """Each target is a file or a rule's name."""
        forecast, found = self.forecast, set[Task]()
        paths = (path for target in targets for path in (target, *target.parents))
        waiting = list(filter(None, map(forecast.makers.get, paths)))
        waiting += [task for task in forecast.tasks if Path(task.job.rule) in targets]
        if not waiting or Path("all") in targets:
            return {task for task in forecast.tasks if task.wanted}
        while waiting:
            if (task := waiting.pop()) not in found:
                found.add(task)
                waiting += forecast.before(task)
        return found

    def text(self, targets: list[Path]) -> str:
        needed = self._needed(targets).intersection(self.forecast.stale)
        reasons = {t.wildcards["system"]: why for t, why in self.reasons.items() if t in needed}
        trained = {name: why for name, why in reasons.items() if why and why != [UNSURE]}
        unsure = [UNSURE] in reasons.values()
        quiet = "no setting calls for training." if unsure else "nothing needs training."
        lines = ["this run will train" if trained else quiet]
        for name, why in trained.items():
            lines.append(f"  {name:{max(map(len, trained))}}  {first_few(why, '; ')}")
        if unsure:
            lines.append(
                "The data is prepared again, and a system is trained if its data has changed."
            )
        return "\n".join(lines) if needed and self.reasons else ""
