"""Asking Slurm about a run's jobs, and stopping those that a killed driver has left."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from natlab.driver.setbacks import STATES
from natlab.errors import UserError


class Queued(NamedTuple):
    state: str
    reason: str  # for a wait
    partition: str
    folder: str


def queued(name: str) -> dict[str, Queued]:
    """The jobs of this name that Slurm still remembers, by id."""
    command = ["squeue", "--me", "--all", "--array", "--states=all", "--noheader"]
    command += ["--format=%i|%T|%r|%P|%Z", f"--name={name}"]
    reply = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if reply.returncode:
        raise UserError(f"Cannot ask Slurm about the jobs: {' '.join(reply.stderr.split())}.")
    rows = (line.split("|", 4) for line in reply.stdout.splitlines())
    return {row[0]: Queued(*row[1:]) for row in rows if len(row) == 5}


def _is_ours(folder: Path) -> bool:
    """A copy of a project names the same jobs as the original, which may be at work on them."""
    try:
        return folder.samefile(".")
    except OSError:  # the project has been moved
        return True


def _left_here(name: str) -> list[str]:
    return [
        number
        for number, job in queued(name).items()
        if job.state not in STATES and _is_ours(Path(job.folder))
    ]


def cancel_left_over(note: Path) -> None:
    """`note` holds the name that all jobs of a run share, unless the run came to its end.

    Two jobs would otherwise write one file, perhaps from different settings. A cancelled training
    saves itself first.
    """
    if not (note.exists() and shutil.which("squeue")):
        return
    name = note.read_text().strip()
    if jobs := _left_here(name):
        print(f"natlab: stopping the last run's Slurm jobs: {', '.join(jobs)}", file=sys.stderr)
        subprocess.run(["scancel", *jobs], check=False)
    while _left_here(name):
        time.sleep(1)
    note.unlink()
