"""Making a study's folder say nothing that is out of date, before any job runs."""

import json
from collections.abc import Iterable
from dataclasses import replace

from natlab.config import Plan
from natlab.driver.changes import own_changes
from natlab.driver.forecast import Forecast
from natlab.files import canonical, optional_json, remove, write_json, write_lines
from natlab.jobs import Task
from natlab.last_run import LastRun
from natlab.layout import Layout, SystemLayout
from natlab.stages.evaluate import Measurement
from natlab.stages.job import order_of
from natlab.stages.judges import Judge
from natlab.stages.mqm import Mqm
from natlab.stages.train import Train
from natlab.stages.trials import Choose
from natlab.tables import COLUMNS


def returning(forecast: Forecast) -> list[str]:
    """The measurements that are put aside only to come back as they are."""
    return [
        str(forecast.layout.aside(task.job.result))
        for task in forecast.stale
        if isinstance(task.job, Measurement)
        and forecast.earlier_outputs(task) == forecast.outputs(task)
    ]


def rejudged(forecast: Forecast) -> list[str]:
    """The metrics over all systems whose own settings or files have changed."""
    judges = (task for task in forecast.stale if isinstance(task.job, Judge | Mqm))
    return [task.job.rule for task in judges if own_changes(forecast, task) != []]


def settle(forecast: Forecast, stale: Iterable[Task]) -> None:
    """Put these jobs' results aside, with the tables that the study no longer has."""
    layout, ledger = forecast.layout, forecast.ledger
    for task in forecast.tasks:
        if isinstance(task.job, Train):
            _link(task.job, forecast, task)
        elif isinstance(task.job, Choose):
            _link_winner(task.job, ledger.is_current(task.step))
    for task in stale:
        for path in [*task.step.outputs, layout.log(task.step.name)]:
            ledger.set_aside(path)
    for table in set(map(layout.table, COLUMNS)) - ledger.makers.keys():
        ledger.set_aside(table)


def _link(job: Train, forecast: Forecast, task: Task) -> None:
    """A system shows the journal and the best weights of its present settings, or none."""
    system = SystemLayout(job.model.parent)
    if forecast.ledger.is_current(task.step) and system.journal.exists():
        return
    if (folder := forecast.folder(task)) and folder.exists():
        job.show(folder)
    else:
        if system.journal.is_symlink():  # an earlier release wrote no such note
            write_lines(system.training, [system.journal.readlink().parent.name])
        remove(system.journal)
        remove(system.best)


def _link_winner(job: Choose, is_current: bool) -> None:
    system = SystemLayout(job.model.parent)
    if not is_current:
        remove(system.journal)
        remove(system.best)
    elif not system.journal.exists():
        job.show()


def write_orders(layout: Layout, tasks: Iterable[Task]) -> None:
    """For every job, as any may be asked for again. Each run checks them, so none is synced."""
    for task in tasks:
        path, text = layout.order(task.step.name), json.dumps(order_of(task.job, task.step, layout))
        if not path.exists() or path.read_bytes() != text.encode():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def write_plan(plan: Plan, tasks: Iterable[Task], run: LastRun) -> None:
    replace(run, steps=[task.step for task in tasks if task.wanted]).save(plan.layout)
    if canonical(optional_json(plan.layout.settings)) != canonical(resolved := plan.resolved()):
        write_json(plan.layout.settings, resolved)
