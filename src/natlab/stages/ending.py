"""How a cluster's job ended, in its own word. Slurm calls a user's error and a kill alike FAILED,
and soon forgets the job."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path


class Ending(StrEnum):
    NOT_STARTED = "not started"
    KILLED = "killed"  # or out of memory; noted at the start, as a kill leaves no last word
    STOPPED = "stopped"  # by a signal, after saving its work
    FAILED = "failed"
    FINISHED = "finished"


class EndingNote:
    """A file beside the job's log. The driver makes it and the job writes in place, because a
    network disk may take a minute to show a new name."""

    def __init__(self, log: Path) -> None:
        self.path = log.with_name(f".{log.name}.ending")

    def expect(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(Ending.NOT_STARTED)

    def write(self, ending: Ending) -> None:
        """Off a cluster nobody expects a note, and none is written."""
        with suppress(OSError), self.path.open("r+") as file:
            file.write(ending)
            file.truncate()

    def take(self) -> Ending:
        try:
            return Ending(self.path.read_text())
        except (OSError, ValueError):
            return Ending.KILLED
        finally:
            self.path.unlink(missing_ok=True)
