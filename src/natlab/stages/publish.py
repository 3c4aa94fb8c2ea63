"""The report, and MLflow."""

from dataclasses import dataclass
from pathlib import Path

from natlab.errors import UserError
from natlab.files import write_json
from natlab.publish.results import Results
from natlab.publish.tracking import publishing
from natlab.stages.base import Incidental, Job, Output


@dataclass(frozen=True, kw_only=True)
class Report(Job):
    """Write the report, with its tables as LaTeX and its plots as PDF."""

    revision = 4
    restores = False
    results: list[Path]  # all of them
    shown: str  # a hash of the settings
    study: Incidental[Path]
    page: Output
    export: Output

    def run(self) -> None:
        from natlab.publish.report import write_report

        if not (results := Results(self.study)).finished:
            raise UserError("One of the study's files changed during the run. Run it again.")
        write_report(results)


@dataclass(frozen=True, kw_only=True)
class Publish(Job):
    """Copy everything to MLflow."""

    revision = 2
    restores = False
    report: Path
    to: str  # a hash, since the URI may hold a password
    study: Incidental[Path]
    runs: Output

    def run(self) -> None:
        with publishing(Results(self.study)) as publisher:
            runs = publisher.study()
        write_json(self.runs, {"experiment": publisher.experiment, "runs": runs})
