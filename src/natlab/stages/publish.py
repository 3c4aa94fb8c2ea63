"""The report, and MLflow."""

import logging
import select
import signal
import sys
from pathlib import Path

from natlab.errors import UserError
from natlab.files import write_json
from natlab.publish.results import Results
from natlab.publish.tracking import publishing
from natlab.stages import Settings

SECONDS_BETWEEN_UPDATES = 5
STATUS = {"finished": "FINISHED", "diverged": "FAILED", "interrupted": "KILLED"}


def report(settings: Settings, study: Path) -> None:
    from natlab.publish.report import write_report

    write_report(Results(study))


def publish(settings: Settings, study: Path, receipt: Path) -> None:
    results = Results(study)
    with publishing(results) as publisher:
        runs = {system: publisher.everything(system) for system in results.systems}
    write_json(receipt, {"experiment": publisher.experiment, "runs": runs})


def watch(study: Path) -> None:
    """Send training curves as they grow, until standard input closes. If it says that the run
    failed, the last rule will not come, so send the systems that did finish."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver says when to stop
    sent: dict[str, tuple[float, str]] = {}
    closed = False
    while not closed:
        closed = bool(select.select([sys.stdin], [], [], SECONDS_BETWEEN_UPDATES)[0])
        results, now = Results(study, finished=False), {}
        for system, events in results.journals.items():
            if events and events[-1]["time"] > results.began:
                status = STATUS.get(events[-1]["event"], "FAILED" if closed else "RUNNING")
                now[system] = events[-1]["time"], status
        failed = closed and bool(sys.stdin.read()) and not results.has_report()
        finished = dict.fromkeys(system for system, _, _ in results.scores) if failed else {}
        changed = [system for system in now if now[system] != sent.get(system)]
        if not (changed or finished) or results.is_new(results.layout.published):
            continue
        try:
            with publishing(results) as publisher:
                for system in changed:
                    publisher.curves(system, now[system][1])
                for system in finished:
                    publisher.everything(system)
            sent = now
        except UserError as error:
            logging.info(error)
