"""Every job of a study, with its settings and files. The Snakefile and the ledger both read it."""

from natlab.config import Plan
from natlab.jobs import data, measurements, systems, tables
from natlab.jobs.task import Task

__all__ = ["Task", "tasks_of"]


def tasks_of(plan: Plan, gpu: bool) -> list[Task]:
    """`gpu` is whether models will run on one. A job that gathers comes after all that it reads."""
    tasks = [
        *data.tasks(plan.study),
        *systems.tasks(plan),
        *measurements.tasks(plan, gpu),
        *tables.tasks(plan),
    ]
    return [*tasks, *tables.last_tasks(plan, tasks)]
