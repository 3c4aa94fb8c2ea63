"""A run's start and end."""

import logging
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal, NoReturn

from filelock import FileLock, Timeout

from natlab.config import Plan, Study, load_study
from natlab.config.preflight import preflight
from natlab.driver.nursery import nursery
from natlab.driver.slurm import cancel_left_over
from natlab.driver.unfinished import UNFINISHED, write_what_has_finished
from natlab.errors import UserError
from natlab.files import canonical, read_json, remove_partials, write_json, write_lines
from natlab.publish.progress import ProgressBars
from natlab.publish.results import Results, optional_json
from natlab.publish.store import DATABASE, given_uri
from natlab.publish.table import summary

DEFAULT_STUDY = Path(__file__).parents[1] / "studies" / "default.yaml"
FROZEN = "NATLAB_FROZEN_STUDY"  # the variable that leads a cluster's jobs to the run's own copy
Role = Literal["driver", "dry run", "job"]


def _stop(message: object) -> NoReturn:
    print(f"natlab: {message}", file=sys.stderr)
    sys.exit(1)  # Snakemake would wrap an exception in a traceback


def open_study(files: Sequence[Path], overrides: Mapping[str, Any], role: Role) -> Study:
    """The user's file alone, not merged into the default study. Downloads happen here, on the
    machine that has the network, so that to the DAG they are files like any other."""
    if len(files) > 1:
        _stop("a study is one file. Give --configfile once, and put targets before it.")
    try:
        if role == "job":  # days later, the user's file may say something else
            return Study(read_json(Path(os.environ[FROZEN])))
        file = files[0] if files else os.environ.get("NATLAB_STUDY", DEFAULT_STUDY)
        study = load_study(Path(file), overrides)
        study.texts.download(dry_run=role == "dry run")
        if role == "driver":
            _clear_the_way(study)
    except UserError as error:
        _stop(error)
    return study


def _clear_the_way(study: Study) -> None:
    """Undo what the last run left that would mislead Snakemake, before it looks."""
    layout = study.layout
    with suppress(Timeout), FileLock(layout.lock).acquire(blocking=False):
        for path in (layout.report, layout.table("scores")):
            if path.exists() and path.stat().st_mtime == UNFINISHED:
                path.unlink()
        if not given_uri(study.entry.tracking_uri) and not DATABASE.exists():
            layout.published.unlink(missing_ok=True)


class Run:
    """Holds the study's lock, draws progress and feeds MLflow while jobs run."""

    def __init__(self, plan: Plan, job_name: str | None) -> None:
        """`job_name` is what Slurm calls this run's jobs."""
        study, self.layout = plan.study, plan.layout
        self.lock = FileLock(self.layout.lock, thread_local=False)
        try:
            self.lock.acquire(blocking=False)
            cancel_left_over(self.layout.submitted)
            preflight(plan, fetch_models=bool(job_name))
        except Timeout:
            _stop(f"another run is working in {self.layout.root}. Wait for it, or stop it.")
        except UserError as error:
            _stop(error)
        self.layout.began.touch()
        write_json(self.layout.frozen, study.values)
        os.environ[FROZEN] = str(self.layout.frozen.resolve())
        if job_name:
            write_lines(self.layout.submitted, [job_name])
        resolved = plan.resolved()
        if canonical(optional_json(self.layout.settings)) != canonical(resolved):
            write_json(self.layout.settings, resolved)
        self.bars = ProgressBars({name: self.layout.system(name).journal for name in study.recipes})
        self.bars.start()
        logging.getLogger("snakemake.logging").addFilter(self._count_jobs)
        self.helpers = ExitStack()
        if not job_name:
            self.helpers.enter_context(nursery())
        # A process of its own, so that a stalled server stalls nothing else. It ends when its
        # standard input closes, and so never outlives the driver.
        command = [sys.executable, "-m", "natlab.stages", "publish.watch"]
        command += ["--study", str(self.layout.settings), "--log", str(self.layout.log("watch"))]
        self.watcher = subprocess.Popen(command, stdin=subprocess.PIPE)

    def _count_jobs(self, record: logging.LogRecord) -> bool:
        """Take Snakemake's count of finished jobs for the bar, in place of a line for each."""
        if counts := getattr(record, "event", None) == "progress":
            self.bars.jobs = record.__dict__["done"], record.__dict__["total"]
        return not counts

    def end(self, failed: bool) -> None:
        self.helpers.close()
        self.bars.stop()
        results = Results(self.layout.settings, finished=not failed)
        if failed and not results.has_report():
            write_what_has_finished(results)
        with suppress(subprocess.TimeoutExpired):
            self.watcher.communicate(b"failed" * failed, timeout=120 if failed else 15)
        self.watcher.kill()
        if failed or results.is_new(self.layout.report) or results.is_new(self.layout.published):
            text, encoding = (
                f"\n{summary(results)}\n\nReport: {self.layout.report}",
                sys.stdout.encoding,
            )
            print(text.encode(encoding, "replace").decode(encoding), flush=True)
        for log, message in results.failures.items():
            print(f"\nnatlab: {message}\n  Log: {log}", file=sys.stderr)
        if not failed:
            self.layout.submitted.unlink(missing_ok=True)
            remove_partials(self.layout.root)
        self.lock.release()
