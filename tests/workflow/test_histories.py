"""Whatever a study has been through, each score that it shows is a fresh run's.

Most sequences run the driver and the jobs in a fork of this process, with a loop in Snakemake's
place and no pictures in the report. The others go through the real command and real signals.
"""

import gc
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
import traceback
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from history import RESULTS, Project, check, outcome
from inline import Inline
from studies import BIN, Folder

from natlab import files
from natlab.driver.unfinished import report_now, write_what_has_finished
from natlab.errors import UserError
from natlab.publish import connection, plots, svg
from natlab.publish.results import Results
from natlab.stages.watcher import Watcher

STEPS = 4  # after the first run


def forked(folder, work):
    """Its exit status. A kill in it is a real one, which leaves half-written files behind."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.alarm(300)  # a hang is a failure
        os.chdir(folder)
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def stop_after(writes, stop):
    written, put = count(), files.put_in_place
    files.put_in_place = lambda *paths: (next(written) == writes and stop(), put(*paths))


def run(how="whole", writes=0):
    """As `natlab run` does it. It may be stopped just before so many files have been written."""
    with Inline() as study:
        said, layout, watcher = study.news.text([]), study.layout, Watcher(study.layout.settings)
        before = set(layout.store.resolve().glob("training/*/model"))
        watcher.update()
        if how in ("killed", "interrupted"):
            number = signal.SIGKILL if how == "killed" else signal.SIGINT
            stop_after(writes, partial(os.kill, os.getpid(), number))
        made = False
        with suppress(KeyboardInterrupt):
            made = study.make(layout.system("at").model if how == "target" else layout.published)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if failed := not made and not Results(layout.settings).has(layout.report):
            write_what_has_finished(layout, study.tasks, judges=False)
        watcher.update(ended=True, failed=failed)
        if how == "whole":
            check_announcement(
                study, said, set(layout.store.resolve().glob("training/*/model")) - before
            )
            assert Results(layout.settings).has(layout.published) == made


def check_announcement(study, said, new):
    """Whatever was trained had been announced, and whatever was announced as sure was trained."""
    listed = dict(re.findall(r"^  (\S+) +(.*)", said, re.M))
    models = {name: study.layout.system(name).best.resolve() for name in study.study.trainings}
    assert "prepared again" in said or new <= {models[name] for name in listed}, said
    sure = (name for name, why in listed.items() if re.fullmatch("resumed|[^;]* from [^;,]*", why))
    assert all(models[name] in new or models[name].name != "model" for name in sure), said


def fresh_run():
    with Inline() as study:
        if not study.make(*study.tables()):
            write_what_has_finished(study.layout, study.tasks, judges=False)


def try_report():
    with suppress(UserError):  # that there is nothing to report
        report_now(Path("study.yaml"))


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    """Gives a project's fresh outcome. All that is slow to start is started here, once."""
    folder, known = tmp_path_factory.mktemp("fresh"), {}

    def fresh(project):
        if project.state not in known:
            project.write(place := folder / project.state)
            assert forked(place, fresh_run) == 0
            known[project.state] = outcome(place)
            shutil.rmtree(place)
        return known[project.state]

    with pytest.MonkeyPatch.context() as patch:
        figure = SimpleNamespace(savefig=lambda *_, **__: None)
        for name in ("bars", "heat", "intervals", "lines", "multiples", "labelled"):
            patch.setattr(plots.Plotter, name, lambda *_, **__: figure)
        patch.setattr(svg, "inline", lambda plot, anchor: "")
        patch.setattr(os, "fsync", lambda file: None)
        patch.setattr("natlab.engine.device._tune_cpu", lambda: None)
        patch.setattr("natlab.provenance._commit", lambda folder: "none")
        patch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "MLFLOW" not in k})
        # One URI for every folder, and no connection kept, so that forks share a ready engine.
        os.environ["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"
        patch.setattr(
            connection, "_local_uri", lambda p=connection.DATABASE: f"sqlite:////proc/self/cwd/{p}"
        )
        patch.chdir(Project(folder / "first", random.Random(0)).path)
        connection.connect(None)
        empty = shutil.copy(connection.DATABASE, folder)
        handler = signal.getsignal(signal.SIGINT)
        run()
        signal.signal(signal.SIGINT, handler)
        gc.freeze()
        yield SimpleNamespace(fresh=fresh, empty=empty)
        gc.unfreeze()


def in_a_fork(project, how):
    work = try_report if how == "report" else partial(run, how, project.chance.randrange(40))
    status = forked(project.path, work)
    assert status == 0 or (how, status) == ("killed", -signal.SIGKILL)


def by_the_command(project, how):
    if how == "report":
        command = [BIN / "natlab", "report", "study.yaml"]
        said = subprocess.run(command, cwd=project.path, capture_output=True, text=True).stderr
        assert "Traceback" not in said, said
        return
    folder = Folder(project.path)
    folder.study = project.study
    run_file = project.path / RESULTS / ".run.json"
    began, targets = time.time(), [f"{RESULTS}/systems/at/model"] * (how == "target")
    process = folder.start(*targets)
    if how in ("killed", "interrupted"):  # the driver alone, once it has taken the folder
        while process.poll() is None and not (
            run_file.exists() and json.loads(run_file.read_text())["began"] > began
        ):
            time.sleep(0.05)
        time.sleep(project.chance.uniform(1, 6))
        process.send_signal(signal.SIGKILL if how == "killed" else signal.SIGTERM)
    output = process.communicate()[0]
    assert "Traceback" not in output, output


def follow(seed, folder, oracle, act, steps=STEPS):
    project = Project(folder / "project", chance := random.Random(seed))
    (project.path / "results").mkdir()
    shutil.copy(oracle.empty, project.path / "results")
    ways = ["whole", "whole", "killed", "interrupted", "report", "target"]
    for step, how in enumerate(["whole", *chance.choices(ways, k=steps - 1), "whole"]):
        for _ in range(chance.randint(step < steps, 2) if step else 0):
            project.edit()
        if step and chance.random() < 0.6:
            project.disturb()
        project.story.append(f"RUN {how}")
        try:
            act(project, how)
            if how != "report" or (project.path / RESULTS / "study.json").exists():
                check(project, oracle.fresh(project), how == "whole", mlflow=how != "report")
        except (AssertionError, KeyError) as error:
            error.add_note("\n".join(project.story))
            raise
    shutil.rmtree(folder)


def seeds(quick, slow):
    return [pytest.param(n, marks=[pytest.mark.slow] * (n >= quick)) for n in range(quick + slow)]


@pytest.mark.parametrize("seed", seeds(1, 199))
def test_no_history_leaves_a_stale_score(seed, tmp_path, oracle):
    follow(seed, tmp_path, oracle, in_a_fork)


@pytest.mark.parametrize("seed", seeds(0, 3))
def test_nor_does_one_under_snakemake(seed, tmp_path, oracle):
    follow(1000 + seed, tmp_path, oracle, by_the_command)
