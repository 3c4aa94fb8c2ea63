"""Every job of a study, with its settings and files. The Snakefile and the ledger both read it."""

import os
from itertools import chain
from pathlib import Path

from natlab.config import Plan, Study
from natlab.data.spec import files_of
from natlab.errors import UserError
from natlab.jobs import data, measurements, systems, tables
from natlab.jobs.task import Task, makers_of
from natlab.layout import RESULTS

__all__ = ["Task", "check_inputs", "makers_of", "tasks_of"]


def tasks_of(plan: Plan, gpu: bool, server: str) -> list[Task]:
    """`gpu` is whether models will run on one, and `server` is a hash of the judge's address in the
    environment. A job that gathers comes after all that it reads."""
    tasks = [
        *data.tasks(plan.study),
        *systems.tasks(plan),
        *measurements.tasks(plan, gpu, server),
        *tables.tasks(plan),
    ]
    return [*tasks, *tables.last_tasks(plan, tasks)]


def check_inputs(study: Study, tasks: list[Task]) -> None:
    """Refuse a user's file that the study writes itself, as it would be moved when out of date."""
    specs = [*study.tests.values(), study.valid or {}, *chain(*study.corpora.values())]
    files = [*chain(*map(files_of, specs)), study.codes]
    for system in study.systems.values():
        files += [system.pretrained.name] if system.pretrained and system.pretrained.files else []
        files += [system.trained, *(given.file for given in system.outputs.values())]
    written = {*makers_of(tasks), *(study.layout.system(name).best for name in study.trainings)}
    for file in map(Path, filter(None, files)):
        linked = RESULTS / os.path.relpath(file.resolve(), RESULTS.resolve())
        forms = [Path(os.path.relpath(file)), linked]
        if any(path in written for form in forms for path in (form, *form.parents)):
            raise UserError(f"This study writes {file} itself. Copy it elsewhere first.")
