"""What the Snakefile needs to know to make a rule for each kind of job."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from natlab.driver.run import Run
from natlab.jobs import Task, makers_of


class Rules:
    def __init__(self, run: Run, asked: Callable[[], Any]) -> None:
        """`asked` gives Snakemake's `DAGSettings`, once the Snakefile has been read."""
        self.run, self.asked = run, asked
        self.makers = makers_of(run.tasks)
        self.by_name = {task.step.name: task for task in run.tasks}
        self.by_rule: dict[str, list[Task]] = {}
        for task in run.tasks:
            self.by_rule.setdefault(task.job.rule, []).append(task)
        self._runs: dict[Task, bool] = {}

    def constraints(self, rule: str) -> dict[str, str]:
        """Each wildcard's values, so that two rules may share a pattern."""
        tasks = self.by_rule[rule]
        values = {name: {task.wildcards[name] for task in tasks} for name in tasks[0].wildcards}
        return {name: "|".join(map(re.escape, sorted(found))) for name, found in values.items()}

    def name(self, rule: str, wildcards: Mapping[str, str] | None = None) -> str:
        """A job's name, or the pattern of a rule's."""
        names = self.by_rule[rule][0].wildcards
        return "/".join([rule, *(wildcards[n] if wildcards else f"{{{n}}}" for n in names)])

    def task(self, rule: str, wildcards: Mapping[str, str]) -> Task:
        if (name := self.name(rule, wildcards)) not in self.by_name:
            raise ValueError(f"The study has no job {name}.")
        return self.by_name[name]

    def will_run(self, task: Task) -> bool:
        if task not in self._runs:
            names = {task.job.rule, *map(str, task.step.outputs)}
            self._runs[task] = (
                self.asked().forceall
                or task.step.name in self.run.stale
                or not names.isdisjoint(map(str, self.asked().forcerun))
                or any(map(self.will_run, self.needed(task.step.inputs).values()))
            )
        return self._runs[task]

    def needed(self, paths: Iterable[Path]) -> dict[Path, Task]:
        """Users' own files are left out: Snakemake has nothing to decide about them."""
        return {path: self.makers[path] for path in paths if path in self.makers}

    @cached_property
    def _new_file(self) -> IO[bytes]:
        return NamedTemporaryFile(prefix="natlab-out-of-date-")

    def trigger(self, task: Task) -> list[str]:
        """A dry run moves nothing aside, so a stale job gets an input newer than its outputs."""
        shown = self.run.role == "dry run" and task.step.name in self.run.stale
        return [self._new_file.name] if shown else []
