"""Why a Slurm job ended, and so whether another attempt could end better."""

import re
from enum import Enum, auto

from natlab.stages.ending import Ending


class Outcome(Enum):
    FINISHED = auto()
    TIME = auto()
    MEMORY = auto()
    DISPLACED = auto()  # by pre-emption, or by a failure of the node
    CANCELLED = auto()
    OWN_ERROR = auto()  # which the job's log holds
    FAILED = auto()  # outside natlab's code


# Slurm's states of a job that has ended.
STATES = {
    "COMPLETED": Outcome.FINISHED,
    "TIMEOUT": Outcome.TIME,
    "OUT_OF_MEMORY": Outcome.MEMORY,
    "PREEMPTED": Outcome.DISPLACED,
    "NODE_FAIL": Outcome.DISPLACED,
    "BOOT_FAIL": Outcome.DISPLACED,
    "CANCELLED": Outcome.CANCELLED,
    "DEADLINE": Outcome.CANCELLED,
    "FAILED": Outcome.FAILED,
}
# What Slurm writes into the output of a job that it ends, surest first.
LAST_WORDS = {
    r"DUE TO TIME LIMIT \*\*\*": Outcome.TIME,
    r"DUE TO (PREEMPTION|NODE FAILURE)": Outcome.DISPLACED,
    r"oom[-_]kill event|task \d+: Out Of Memory|Exceeded job memory limit": Outcome.MEMORY,
    r"\*\*\* JOB \S+ ON \S+ CANCELLED": Outcome.CANCELLED,
}
# Slurm's reasons for a wait that has no end: the job asks for more than any one job may have.
NEVER_STARTS = re.compile(r"PartitionTimeLimit|MaxMemPerLimit|(QOS|Assoc)Max\w+PerJob\w*")


def outcome_of(state: str | None, ending: Ending, output: str) -> Outcome:
    """`state` is None once Slurm has forgotten the job, and `output` is Slurm's log of it."""
    if state is None and ending is Ending.FINISHED:
        return Outcome.FINISHED
    if state is not None and STATES[state] is not Outcome.FAILED:
        return STATES[state]
    for words, outcome in LAST_WORDS.items():
        if re.search(words, output):
            return outcome
    if ending is Ending.KILLED:  # Slurm's FAILED shows that the node itself lived on
        return Outcome.MEMORY if state else Outcome.DISPLACED
    by_ending = {Ending.STOPPED: Outcome.DISPLACED, Ending.FAILED: Outcome.OWN_ERROR}
    return by_ending.get(ending, Outcome.FAILED)
