"""Doing in the driver what takes no work, so that no job waits in a queue only to find that out."""

from contextlib import suppress
from functools import cache

from natlab.driver.forecast import Forecast
from natlab.errors import UserError
from natlab.jobs import Task
from natlab.ledger import Ledger
from natlab.stages.held_out import HeldOut
from natlab.stages.train import Train
from natlab.stages.trials import Choose


def catch_up(forecast: Forecast) -> None:
    """Bring back what was put aside and is right again, take finished weights from the store, and
    look for held-out sentences, so that a test set with none disturbs nothing."""
    ledger, stale = Ledger(forecast.layout), set(forecast.stale)

    def is_quick(task: Task) -> bool:
        if isinstance(job := task.job, Train):
            hashes = forecast.hashes(task)
            return job.needs_no_training(job.folder(hashes, forecast.stored), hashes)
        return isinstance(job, HeldOut | Choose)

    @cache
    def done(task: Task) -> bool:
        if task not in stale:
            return True
        if not all(map(done, forecast.before(task))):
            return False
        if ledger.is_current(task.step):
            return True
        ledger.forget(task.step.outputs)
        if task.job.restores and ledger.restore(task.step):
            return True
        with suppress(UserError):  # the job will say it
            if is_quick(task):
                ledger.contents(task.step.inputs)
                task.job.run()
                ledger.record(task.step)
                return True
        return False

    for task in forecast.stale:
        done(task)


def left_after_catching_up(forecast: Forecast) -> list[Task]:
    """For a dry run: the stale jobs, but for those whose results will prove right as they are."""
    stale = set(forecast.stale)

    @cache
    def stands(task: Task) -> bool:
        present = forecast.ledger.contents(task.step.outputs)
        before = forecast.before(task)
        return task not in stale or (all(map(stands, before)) and forecast.outputs(task) == present)

    return [task for task in forecast.stale if not stands(task)]
