"""Saying, as a run starts, what it will train and why."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from natlab.driver.forecast import Forecast
from natlab.files import read_json
from natlab.jobs import Task
from natlab.layout import SystemLayout
from natlab.publish.results import optional_json
from natlab.stages.held_out import HeldOut
from natlab.stages.train import Train
from natlab.stages.trainings import Stored

UNSURE = "unsure"  # the store has the weights, unless the data has changed in a way not recorded
HASHES = {"train": "the training data", "valid": "the validation set", "bpe": "the vocabulary"}
CODE = "its method's code changed"
DATA_SETTINGS = ("preset", "source", "target", "bpe")
SHOWN = 3  # reasons for one system


def _change(key: str, old: Any, new: Any) -> str:
    if key == "code" or "revision" in key:
        return CODE
    old, new = ("its default" if v is None else json.dumps(v).strip('"') for v in (old, new))
    return f"{key} changed from {old} to {new}"


def _differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if all(isinstance(side, dict | None) for side in (old, new)):
        old, new = old or {}, new or {}
        for name in new | old:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new and not any(isinstance(side, list) for side in (old, new)):
        yield _change(key, old, new)


class Reasons:
    def __init__(self, forecast: Forecast) -> None:
        self.forecast, self.known = forecast, dict[Task, list[str]]()

    def __call__(self, task: Task) -> list[str]:
        """Why a training will run, or why a job before one may give something new."""
        if task not in self.known:
            find = self._training if isinstance(task.job, Train) else self._job
            stale = not self.forecast.ledger.is_current(task.step)
            self.known[task] = list(dict.fromkeys(find(task))) if stale else []
        return self.known[task]

    def _earlier(self, job: Train) -> Stored | None:
        """The training that this system last stood for."""
        journal = SystemLayout(job.model.parent).journal
        if journal.is_symlink() and (found := Stored.read(journal.resolve().parent)):
            return found
        for model in filter(Path.exists, [job.model, self.forecast.layout.aside(job.model)]):
            facts = read_json(model / "model.json")["facts"]
            if "fingerprint" in facts:
                folder = job.store / "training" / facts["fingerprint"]
                return Stored.read(folder) or Stored(folder, facts["settings"], facts["hashes"])
        return None

    def _training(self, task: Task) -> list[str]:
        forecast, job = self.forecast, task.job
        assert isinstance(job, Train)
        if folder := forecast.folder(task):
            if (folder / "model").exists():
                return []
            if (folder / "last.safetensors").exists():
                return ["resumed"]
        alike = [s for s in forecast.stored if s.model.exists() and not job.changes(s.settings)]
        if not folder and alike and forecast.outputs(task):
            return []
        if not (earlier := self._earlier(job)):
            return ["new"]
        reasons = [_change(key, *values) for key, values in job.changes(earlier.settings).items()]
        if folder:
            now = job.hashes()
            changed = [key for key in now if now[key] != earlier.hashes.get(key)]
            reasons += [f"{HASHES.get(key, f'its {key} parent')} changed" for key in changed]
            return reasons or ["started again, as the store has no checkpoint of it"]
        upstream = self._upstream(task)
        if reasons and not alike:
            return reasons + [reason for reason in upstream if reason != UNSURE]
        if upstream != [UNSURE]:
            return reasons + ([r for r in upstream if r != UNSURE] or ["its data changed"])
        return [UNSURE] if reasons or earlier.model.exists() else ["resumed"]

    def _upstream(self, task: Task) -> list[str]:
        forecast, reasons = self.forecast, []
        unknown = (path for path in task.step.inputs if not forecast.expected(path))
        for maker in dict.fromkeys(filter(None, map(forecast.makers.get, unknown))):
            if not isinstance(maker.job, Train):
                reasons += self(maker)
            elif self(maker) in ([], [UNSURE]):
                reasons.append(UNSURE)
            else:
                reasons.append(f"it depends on {maker.wildcards['system']}")
        return list(dict.fromkeys(reasons))

    def _job(self, task: Task) -> list[str]:
        forecast, receipt = self.forecast, self.forecast.earlier_receipt(task)
        reasons = self._upstream(task)
        if not receipt:
            return reasons or [UNSURE if any(forecast.earlier_outputs(task)) else "its data is new"]
        own = list(_differences(receipt["settings"], task.step.settings))
        for path in task.step.inputs:
            maker, expected = forecast.makers.get(path), forecast.expected(path)
            if expected and expected not in receipt["inputs"].values():
                if not maker:
                    own.append(f"{path} changed")
                elif isinstance(maker.job, HeldOut):
                    own.append("other pairs are held out")
        # The job may give what it gave before, as after saving a file with other line ends.
        return reasons + [f"{reason}, if that changes its data" for reason in own] or [UNSURE]


class Announcement:
    def __init__(self, forecast: Forecast, study: dict[str, Any]) -> None:
        """Make it before anything is put aside, or `study` is saved as study.json."""
        self.forecast, why = forecast, Reasons(forecast)
        self.reasons = {task: why(task) for task in forecast.tasks if isinstance(task.job, Train)}
        # Where no receipt tells, the last run's settings may.
        before = {"preset": "classic"} | (optional_json(forecast.layout.settings) or study)
        changes = (_differences(before[key], study[key], key) for key in DATA_SETTINGS)
        if changed := next(chain(*changes), None):
            self.reasons |= {
                task: [changed] for task, why in self.reasons.items() if why == [UNSURE]
            }

    def _needed(self, targets: list[Path]) -> set[Task]:
        """A rule's name as a target stands for everything."""
        makers, found = self.forecast.makers, set[Task]()
        waiting = list(map(makers.get, targets))
        if not (waiting and all(waiting)):
            return {task for task in self.forecast.tasks if task.wanted}
        while waiting:
            if (task := waiting.pop()) and task not in found:
                found.add(task)
                waiting += map(makers.get, task.step.inputs)
        return found

    def text(self, targets: list[Path]) -> str:
        needed = self._needed(targets).intersection(self.forecast.stale)
        reasons = {t.wildcards["system"]: why for t, why in self.reasons.items() if t in needed}
        trained = {name: why for name, why in reasons.items() if why and why != [UNSURE]}
        lines = ["this run will train" if trained else "nothing needs training."]
        for name, why in trained.items():
            more = [f"and {len(why) - SHOWN} more"] * (len(why) > SHOWN)
            lines.append(f"  {name:{max(map(len, trained))}}  {'; '.join(why[:SHOWN] + more)}")
        if [UNSURE] in reasons.values():
            lines.append("The stored weights will be checked against the data once it is prepared.")
        return "\n".join(lines) if needed and self.reasons else ""
