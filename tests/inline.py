"""Running a study in this process: the real driver and jobs, with a loop in Snakemake's place."""

import json
from pathlib import Path

from natlab.driver import Run
from natlab.files import remove
from natlab.jobs import makers_of
from natlab.stages.job import name_of, run_job


class Inline(Run):
    """Of the study in the working folder."""

    def __init__(self, study=None, file="study.yaml"):
        if study:
            Path(file).write_text(json.dumps(study))
        super().__init__([Path(file)], {}, "driver")
        self.prepare(gpu=False)
        self.makers = makers_of(self.tasks)
        self.done, self.ran = {}, []

    def watch(self):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lock.release()

    def make(self, *targets):
        """Whether all could be made. As under Snakemake, one failure does not stop the rest."""
        tasks = dict.fromkeys(self.makers[Path(t)] for t in targets if Path(t) in self.makers)
        return all([self._make(task) for task in tasks])  # noqa: C419

    def _make(self, task):
        if task not in self.done:
            self.done[task] = self.make(*task.step.inputs) and (
                all(map(Path.exists, task.step.outputs)) or self.job(task)
            )
        return self.done[task]

    def job(self, task):
        self.ran.append(task.step.name)
        if status := run_job(name_of(type(task.job)), self.layout.order(task.step.name)):
            for path in task.step.outputs:
                remove(path)
        return not status

    def tables(self):
        return list(map(self.layout.table, self.plan.tables()))


def made(study, *targets):
    """A run that has made these files, or else the tables."""
    with Inline(study) as run:
        run.said = run.news.text(list(map(Path, targets)))
        assert run.make(*targets or run.tables())
    return run
