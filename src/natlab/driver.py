"""What the Snakefile asks of the package: the study, the machine, and a run's start and end."""

import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from filelock import FileLock, Timeout

from natlab.config import Study, load_study
from natlab.data.downloads import fetch
from natlab.data.parts import files_of, read_rows
from natlab.data.sets import TextSet
from natlab.errors import UserError
from natlab.files import canonical, fingerprint, write_json
from natlab.layout import TRAIN
from natlab.publish.progress import ProgressBars
from natlab.publish.results import Results
from natlab.publish.table import score_table
from natlab.stages.gpus import visible_cards

DEFAULT_STUDY = Path(__file__).parent / "studies" / "default.yaml"


def _stop(message: object) -> NoReturn:
    print(f"natlab: {message}", file=sys.stderr)
    sys.exit(1)  # Snakemake would wrap an exception in a traceback


def open_study(files: Sequence[Path], overrides: Mapping[str, Any], download: bool) -> Study:
    """The user's file alone, not merged into the default study. Downloads happen here, on the
    machine that has the network, so that to the DAG they are files like any other."""
    if len(files) > 1:
        _stop("a study is one file. Give --configfile once, and put targets before it.")
    try:
        study = load_study(Path(files[0]) if files else DEFAULT_STUDY, overrides)
        for path, source in study.texts.downloads.items():
            print(
                f"natlab: {'downloading' if download else 'would download'} {path}", file=sys.stderr
            )
            if download:
                fetch(source.url, source.sha256, path)
    except UserError as error:
        _stop(error)
    return study


def check_texts(study: Study) -> None:
    """Read, before any job, the texts that no training waits for.

    A rule cannot be this gate. As a plain input it would rerun training for each new test set; as
    an `ancient` one, Snakemake stops checking whether the jobs after it are out of date.
    """
    for test, part in study.tests.items():
        text = TextSet.read(part)
        for system in study.systems.values():
            if test in system.outputs:
                text.read_outputs(Path(system.outputs[test]))
    for part in (part for name, parts in study.corpora.items() if name != TRAIN for part in parts):
        stamps = [(str(file), file.stat().st_size, file.stat().st_mtime) for file in files_of(part)]
        mark = study.layout.store / "checked" / fingerprint(stamps)
        if not mark.exists():  # a corpus distilled elsewhere may be large
            write_json(mark, {"pairs": sum(1 for _ in read_rows(part))})


class Machine:
    """Settings that change how jobs run but not what they make, and so rerun nothing."""

    def __init__(self, study: Study, local: bool) -> None:
        entry = study.entry
        cards = [] if entry.device == "cpu" else visible_cards()
        self.gpu = int(entry.device == "cuda" or bool(cards))
        cards = cards if local else []  # a scheduler has chosen the card already
        self.gpu_places = len(cards) * entry.jobs_per_gpu
        self.threads = 1 if self.gpu else entry.threads
        self.json = canonical(
            {
                "device": "cuda" if self.gpu else "cpu",
                "capture": entry.capture,
                "cards": cards,
                "jobs_per_gpu": entry.jobs_per_gpu,
                "batch_size": entry.inference.batch_size,
            }
        )


class Run:
    """Holds the study's lock, draws progress and feeds MLflow while jobs run."""

    def __init__(self, study: Study) -> None:
        self.layout = study.layout
        self.lock = FileLock(self.layout.lock, thread_local=False)
        try:
            self.lock.acquire(blocking=False)
            check_texts(study)
        except Timeout:
            _stop(f"another run is working in {self.layout.root}. Wait for it, or stop it.")
        except UserError as error:
            _stop(error)
        self.began = time.time()
        write_json(self.layout.settings, study.resolved())
        self.bars = ProgressBars({name: self.layout.system(name).journal for name in study.recipes})
        self.bars.start()
        # A process of its own, so that a stalled server stalls nothing else. It ends when its
        # standard input closes, and so never outlives the driver.
        command = [sys.executable, "-m", "natlab.stages", "publish.watch"]
        command += ["--study", str(self.layout.settings), "--log", str(self.layout.log("watch"))]
        self.watcher = subprocess.Popen(command, stdin=subprocess.PIPE) if study.recipes else None

    def end(self, failed: bool) -> None:
        self.bars.stop()
        if self.watcher:
            with suppress(subprocess.TimeoutExpired):
                self.watcher.communicate(timeout=15)
            self.watcher.kill()
        results = Results(self.layout.settings)
        if results.scores:
            print(f"\n{score_table(results)}")
        if self.layout.report.exists():
            fresh = not failed or self.layout.report.stat().st_mtime >= self.began
            print(f"\n{'Report' if fresh else 'Report of an earlier run'}: {self.layout.report}")
        sys.stdout.flush()
        if failed:
            for log, message in results.failures(since=self.began).items():
                print(f"\nnatlab: {message}\n  Log: {log}", file=sys.stderr)
        self.lock.release()
