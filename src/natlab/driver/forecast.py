"""What the out-of-date jobs will make, as far as earlier receipts can tell."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from natlab.errors import UserError
from natlab.files import fingerprint, optional_json
from natlab.jobs import Task, makers_of
from natlab.layout import Layout
from natlab.ledger import Hashes, Ledger, content
from natlab.stages.held_out import HeldOut
from natlab.stages.train import Train
from natlab.stages.trainings import Stored, stored_trainings


class Forecast:
    def __init__(self, layout: Layout, tasks: list[Task]) -> None:
        self.layout, self.tasks = layout, tasks
        self.ledger = Ledger(layout, (task.step for task in tasks))
        self.makers = makers_of(tasks)
        self.stale = [task for task in tasks if not self.ledger.is_current(task.step)]
        self._outputs: dict[Task, Hashes | None] = {}
        self._hashes: dict[Task, dict[str, str]] = {}

    @cached_property
    def stored(self) -> list[Stored]:
        return list(stored_trainings(self.layout.store))

    @cached_property
    def _receipts(self) -> dict[str, list[Path]]:
        """By either half of their names: what made the outputs, and the outputs."""
        found, folder = defaultdict(list), self.layout.receipts
        for receipt in folder.glob("[!.]*.json"):
            for half in receipt.stem.split("-"):
                found[half].append(receipt)
        return found

    def before(self, task: Task) -> list[Task]:
        """The jobs that make its inputs."""
        return list(dict.fromkeys(filter(None, map(self.makers.get, task.step.inputs))))

    def is_ready(self, task: Task) -> bool:
        return all(map(self.ledger.is_sound, task.step.inputs))

    def hashes(self, task: Task) -> dict[str, str]:
        """Of a ready training's data and parents. Reading a parent's weights takes a while."""
        assert isinstance(task.job, Train)
        if task not in self._hashes:
            self._hashes[task] = task.job.hashes()
        return self._hashes[task]

    def folder(self, task: Task) -> Path | None:
        """A training's place in the store. It is known once its data and parents are there."""
        if isinstance(task.job, Train) and self.is_ready(task):
            return task.job.folder(self.hashes(task), self.stored)
        return None

    def expected(self, path: Path) -> str | None:
        """The hash that a file has, or will have."""
        if self.ledger.is_sound(path):
            return self.ledger.contents([path])[0]
        task = self.makers[path]
        outputs = self.outputs(task)
        return outputs[task.step.outputs.index(path)] if outputs else None

    def outputs(self, task: Task) -> Hashes | None:
        if task not in self._outputs:
            self._outputs[task] = self._foresee(task)
        return self._outputs[task]

    def _foresee(self, task: Task) -> Hashes | None:
        if None in (inputs := list(map(self.expected, task.step.inputs))):
            return None
        receipts = self._receipts[fingerprint(task.step.settings, inputs)]
        if len(receipts) == 1 and (receipt := optional_json(receipts[0])):
            return list(receipt["outputs"])
        if isinstance(task.job, HeldOut) and self.is_ready(task):
            # It takes moments, and tells whether a new test set changes the training data.
            with TemporaryDirectory() as folder:
                try:
                    replace(task.job, found=Path(folder, "found")).run()
                except UserError:
                    return None
                return [content(Path(folder, "found"))]
        return None

    def earlier_outputs(self, task: Task) -> Hashes:
        """As the job last left them, wherever they now are."""
        paths = (path if path.exists() else self.layout.aside(path) for path in task.step.outputs)
        return self.ledger.contents(paths)

    def earlier_receipt(self, task: Task) -> dict[str, Any] | None:
        receipts = filter(
            None, map(optional_json, self._receipts[fingerprint(self.earlier_outputs(task))])
        )
        return next((receipt for receipt in receipts if receipt["job"] == task.step.name), None)
