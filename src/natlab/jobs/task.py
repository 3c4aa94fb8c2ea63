"""A job with its place in the workflow."""

from collections.abc import Iterable
from pathlib import Path

from natlab.stages.base import Job


class Task:
    def __init__(self, job: Job, wanted: bool = True, **wildcards: object) -> None:
        """Unless it is `wanted`, it runs only when its output is asked for."""
        self.job, self.wanted = job, wanted
        self.wildcards = {name: str(value) for name, value in wildcards.items()}
        self.step = job.step("/".join([job.rule, *self.wildcards.values()]))


def makers_of(tasks: Iterable[Task]) -> dict[Path, Task]:
    """The job that writes each result."""
    return {path: task for task in tasks for path in task.step.outputs}
