"""A job with its place in the workflow."""

from natlab.stages.base import Job


class Task:
    def __init__(self, job: Job, wanted: bool = True, **wildcards: object) -> None:
        """Unless it is `wanted`, it runs only when its output is asked for."""
        self.job, self.wanted = job, wanted
        self.wildcards = {name: str(value) for name, value in wildcards.items()}
        self.step = job.step("/".join([job.rule, *self.wildcards.values()]))
