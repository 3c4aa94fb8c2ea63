"""The tables and the report of a study that has failed, has been stopped or is still running."""

import logging
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from natlab.config import Plan, Study, load_study
from natlab.driver.forecast import Forecast
from natlab.driver.owner import check_owner
from natlab.driver.settle import settle, write_plan
from natlab.driver.upgrade import refuse_old
from natlab.errors import UserError
from natlab.jobs import Task, tasks_of
from natlab.last_run import LastRun
from natlab.layout import Layout
from natlab.ledger import Ledger
from natlab.publish.results import Results
from natlab.stages.job import perform
from natlab.stages.judges import Judge
from natlab.stages.publish import Report


def write_what_has_finished(layout: Layout, tasks: list[Task], judges: bool) -> None:
    """Run each job that gathers on the results that are there. Their receipts are for those
    inputs alone, so the next run does them again. `judges` lets the slow ones run too."""
    from natlab.publish.report import write_report

    tasks = [task for task in tasks if task.wanted]
    steps = {task.step.name: task.step for task in tasks}
    ledger = Ledger(layout, steps.values())
    for task in (task for task in tasks if task.job.gathers):
        job = None if ledger.is_current(task.step) else task.job.narrowed(ledger.is_sound)
        if job:
            step = job.step(task.step.name)
            failed = step == task.step and layout.log(step.name).exists() and isinstance(job, Judge)
            ledger.revise(step)
            if (
                not ledger.is_current(step)
                and not failed
                and (judges or not isinstance(job, Judge))
            ):
                perform(job, step, layout)
                ledger.revise(step)
            steps[step.name] = step
        if not ledger.is_current(steps[task.step.name]):
            for path in task.step.outputs:
                ledger.set_aside(path)
    replace(LastRun.load(layout), steps=list(steps.values())).save(layout)
    write_report(Results(layout.settings))


def report_now(file: Path) -> Path:
    """A report of the study as it stands, from whatever is current. During a run, of that run."""
    from natlab.publish.report import write_report

    study = load_study(file)
    layout, last = study.layout, LastRun.load(study.layout)
    check_owner(file, study)
    if not layout.settings.exists():
        raise UserError(f"There is nothing in {layout.root}. Run the study in this folder first.")
    try:
        refuse_old(layout)
    except UserError as reason:  # its own report still stands
        logging.warning(reason)
        return layout.report
    try:
        with FileLock(layout.lock).acquire(blocking=False):
            _report_at_rest(load_study(file, last.overrides) if last.overrides else study, last)
    except Timeout:
        if not (results := Results(layout.settings)).has(layout.report):
            write_report(results, running=True)
    return layout.report


def _report_at_rest(study: Study, last: LastRun) -> None:
    plan = Plan(study)
    forecast = Forecast(plan.layout, tasks_of(plan, last.gpu, last.server))
    if not forecast.ledger.has(plan.layout.report):
        # Models and translations stay where they are: only a run replaces them.
        settle(forecast, [task for task in forecast.stale if isinstance(task.job, Report)])
        write_plan(plan, forecast.tasks, replace(last, study=study.values, returning=[]))
        write_what_has_finished(plan.layout, forecast.tasks, judges=False)
