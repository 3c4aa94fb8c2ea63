"""Keeping MLflow in step with a run: `python -m natlab.stages.watcher STUDY`.

It is a process of its own, so that a stalled server stalls nothing else. It ends when its standard
input closes, and so never outlives the driver.
"""

import logging
import select
import signal
import sys
from pathlib import Path

from natlab.errors import UserError
from natlab.publish import connection
from natlab.publish.results import Results
from natlab.publish.tracking import publishing
from natlab.stages.job import logging_to

SECONDS_BETWEEN_UPDATES = 5


class Watcher:
    def __init__(self, study: Path) -> None:
        self.study, self.checked = (
            study,
            not connection.exists(Results(study).study["tracking_uri"]),
        )
        self.sent: dict[str, tuple[float, str]] = {}

    def _grown(self, results: Results, ended: bool) -> dict[str, tuple[float, str]]:
        """The time of the last event and the status of each training with something new."""
        now = {
            system: (events[-1]["time"], results.run_status(system, ended))
            for system, events in results.journals.items()
            if events and events[-1]["time"] > results.began
        }
        return {system: state for system, state in now.items() if state != self.sent.get(system)}

    def update(self, ended: bool = False, failed: bool = False) -> None:
        """Take back the scores that no longer hold, and send training curves as they grow. After
        a failure the last rule will not come, so send the systems that did finish."""
        results = Results(self.study)
        idle = self.checked and not failed and not self._grown(results, ended)
        if idle or results.has(results.layout.published):
            return
        try:
            # Looked at anew, as the last rule may publish while this waits for its turn.
            with publishing(results := Results(self.study)) as publisher:
                if not self.checked:
                    publisher.withdraw_stale()
                for system, (_, status) in (grown := self._grown(results, ended)).items():
                    publisher.curves(system, status)
                if failed:
                    publisher.study()
            self.checked, self.sent = True, self.sent | grown
        except UserError as error:
            logging.info(error)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the driver says when to stop
    watcher = Watcher(Path(sys.argv[1]))
    with logging_to(Results(watcher.study).layout.log("watch")):
        watcher.update()
        while not select.select([sys.stdin], [], [], SECONDS_BETWEEN_UPDATES)[0]:
            watcher.update()
        watcher.update(ended=True, failed=bool(sys.stdin.read()))
