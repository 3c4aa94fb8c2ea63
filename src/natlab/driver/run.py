"""A run, from the study's file to the summary that it ends with."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NoReturn

from filelock import FileLock, Timeout

from natlab.config import Plan, Study, load_study
from natlab.config.preflight import preflight
from natlab.driver.announce import Announcement
from natlab.driver.budget import check_budget
from natlab.driver.catch_up import catch_up, left_after_catching_up
from natlab.driver.forecast import Forecast
from natlab.driver.nursery import nursery
from natlab.driver.owner import check_owner, note_owner
from natlab.driver.settle import rejudged, returning, settle, write_orders, write_plan
from natlab.driver.signals import Stopping
from natlab.driver.slurm import cancel_left_over
from natlab.driver.unfinished import write_what_has_finished
from natlab.driver.upgrade import upgrade
from natlab.errors import UserError
from natlab.files import check_writable, fingerprint, remove_partials, show, write_lines
from natlab.jobs import check_inputs, tasks_of
from natlab.last_run import LastRun
from natlab.layout import RESULTS, Layout
from natlab.publish import connection
from natlab.publish.progress import ProgressBars
from natlab.publish.results import Results
from natlab.publish.terminal import closing_text
from natlab.stages.pretrained import ImportPretrained

DEFAULT_STUDY = Path(__file__).parents[1] / "studies" / "default.yaml"
RUNNING = "NATLAB_RUNNING"  # the variable that names the study to a cluster's jobs
Role = Literal["driver", "dry run", "job"]


def _stop(message: object) -> NoReturn:
    print(f"natlab: {message}", file=sys.stderr)
    sys.exit(1)  # Snakemake would wrap an exception in a traceback


@contextmanager
def _stopping_on_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        _stop(error)


def _study_file(files: Sequence[Path]) -> Path:
    if len(files) > 1:
        _stop("a study is one file. Give --configfile once, and put targets before it.")
    return Path(files[0] if files else os.environ.get("NATLAB_STUDY", DEFAULT_STUDY))


class Run:
    """The Snakefile makes one, calls `prepare` before Snakemake looks at any file, and then
    `start` and `end` around the jobs."""

    def __init__(self, files: Sequence[Path], overrides: Mapping[str, Any], role: Role) -> None:
        """It reads the user's file alone, not merged into the default study. Downloads happen here,
        on the machine that has the network, so that to the jobs they are files like any other."""
        logging.basicConfig(format="natlab: %(message)s")
        # Snakemake prints its own messages, and would do so again through that handler.
        logging.getLogger("snakemake.logging").propagate = False
        self.file, self.overrides, self.role = _study_file(files), dict(overrides), role
        with _stopping_on_error():
            if role == "job":
                self.study = Study(LastRun.load(Layout(os.environ[RUNNING])).study)
            else:
                self.study = load_study(self.file, overrides)
                self.owns = check_owner(self.file, self.study)
                self.study.texts.download(dry_run=role == "dry run")
        self.plan, self.layout = Plan(self.study), self.study.layout

    def prepare(self, gpu: bool) -> None:
        """Find what is out of date, and put it aside."""
        self.server = fingerprint(os.environ.get("OPENAI_BASE_URL", "").rstrip("/"))
        self.tasks, self.stale = tasks_of(self.plan, gpu, self.server), set[str]()
        self.news: Announcement | None = None
        self.watcher: Any = None
        if self.role == "job":
            return
        with _stopping_on_error():
            check_inputs(self.study, self.tasks)
            if self.role == "driver":
                self._take_the_folder()
            upgrade(self.study, whole=self.role == "driver")
            forecast = Forecast(self.layout, self.tasks)
            check_budget(self.study, forecast)
            if self.role == "driver" and forecast.stale:
                catch_up(forecast)
                forecast = Forecast(self.layout, self.tasks)
            self.news = Announcement(forecast, self.plan.resolved())
            stale = forecast.stale if self.role == "driver" else left_after_catching_up(forecast)
            self.stale = {task.step.name for task in stale}
            if self.role == "driver":
                self._settle(forecast, gpu)

    def _settle(self, forecast: Forecast, gpu: bool) -> None:
        run = LastRun(
            study=self.study.values,
            overrides=self.overrides,
            gpu=gpu,
            server=self.server,
            began=time.time(),
            returning=returning(forecast),
            rejudged=rejudged(forecast),
        )
        settle(forecast, forecast.stale)
        write_orders(self.layout, self.tasks)
        write_plan(self.plan, self.tasks, run)
        if self.owns:
            note_owner(self.file, self.layout)
        if any(task.wanted for task in forecast.stale):  # even if no job of this run will start
            self.watch()

    def watch(self) -> None:
        command = [sys.executable, "-m", "natlab.stages.watcher", str(self.layout.settings)]
        self.watcher = self.watcher or subprocess.Popen(command, stdin=subprocess.PIPE)

    def announce(self, targets: Iterable[str]) -> None:
        """Once."""
        if self.news and (text := self.news.text(list(map(Path, targets)))):
            print(f"natlab: {text}", file=sys.stderr, flush=True)
        self.news = None

    def _take_the_folder(self) -> None:
        check_writable(RESULTS, self.layout.root)
        self.lock = FileLock(self.layout.lock, thread_local=False)
        try:
            self.lock.acquire(timeout=1)  # `natlab status` holds it for an instant
        except Timeout:
            _stop(f"another run is working in {self.layout.root}. Wait for it, or stop it.")
        cancel_left_over(self.layout.submitted)
        connection.check_published(self.study.entry.tracking_uri, self.layout.published)

    def start(self, job_name: str | None) -> None:
        """`job_name` is what Slurm calls this run's jobs."""
        with _stopping_on_error():
            names = (name for task in self.tasks for name in task.wildcards.values())
            for name in (name for name in names if job_name and "," in name):
                raise UserError(f"Snakemake cannot submit a job for '{name}'. Take out the comma.")
            preflight(self.plan, fetch_models=bool(job_name))
            for task in self.tasks:
                if isinstance(task.job, ImportPretrained) and task.step.name in self.stale:
                    task.job.whole_prompt()
        os.environ[RUNNING], self.on_cluster = self.layout.root.name, bool(job_name)
        if job_name:
            write_lines(self.layout.submitted, [job_name])
        journals = {name: self.layout.system(name).journal for name in self.study.trainings}
        self.bars = ProgressBars(journals)
        self.bars.start()
        logging.getLogger("snakemake.logging").addFilter(self._count_jobs)
        self.helpers = ExitStack()
        if not job_name:
            self.helpers.enter_context(nursery())
        self.stopping = self.helpers.enter_context(Stopping())
        self.watch()

    def _count_jobs(self, record: logging.LogRecord) -> bool:
        """Take Snakemake's count of finished jobs for the bar, in place of a line for each."""
        if counts := getattr(record, "event", None) == "progress":
            self.bars.jobs = record.__dict__["done"], record.__dict__["total"]
        return not counts

    def bring_back(self) -> None:
        """After a run for some files only: the other results that its jobs have proved right."""
        if not self.layout.published.exists():
            catch_up(Forecast(self.layout, self.tasks))

    def end(self, failed: bool) -> None:
        self.helpers.close()
        self.bars.stop()
        if not failed:
            self.bring_back()
        if short := failed and not Results(self.layout.settings).has(self.layout.report):
            judges = not (self.stopping.asked or self.on_cluster)
            with suppress(OSError):  # a full disk has been reported by the job that met it
                write_what_has_finished(self.layout, self.tasks, judges)
        with suppress(subprocess.TimeoutExpired):
            self.watcher.communicate(b"failed" * short, timeout=120 if short else 15)
        self.watcher.kill()
        results = Results(self.layout.settings)
        if self.layout.report.exists():
            show(f"\n{closing_text(results)}\n\nReport: {self.layout.report}")
        failures = results.failures if failed else {}
        for message in dict.fromkeys(failures.values()):
            logs = "".join(f"\n  Log: {log}" for log in failures if failures[log] == message)
            print(f"\nnatlab: {message}{logs}", file=sys.stderr)
        if not failed:
            self.layout.submitted.unlink(missing_ok=True)
            remove_partials(self.layout.root)
        self.lock.release()
