"""Short jobs are forked from one process, and behave as if they ran on their own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from studies import wait_for

from natlab.driver.nursery import nursery
from natlab.evaluation.measure import load_measures
from natlab.stages.handover import ADDRESS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the nursery is for Linux")
LANGUAGES = {"source": "de", "target": "en", "text": {}}


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = json.dumps({"system": "s", "test": "t", "languages": LANGUAGES})
    command = [sys.executable, "-X", "importtime", "-m", "natlab.stages", "evaluate.repetition"]
    command += ["--settings", settings, "--log", "log", "--result", "result.npz", "--text", "text"]
    return lambda: subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def copies():
    (server,) = [p for p in psutil.Process().children() if "natlab.stages.nursery" in p.cmdline()]
    return server.children()


def test_a_job_gives_the_same_result_without_importing_anything(job):
    Path("text").write_text("a a b\n")
    assert "numpy" in job().communicate()[1]
    alone = load_measures([Path("result.npz")])["s", "t", "repeat_adjacent"].over()
    Path("result.npz").unlink()
    with nursery():
        process = job()
        assert "numpy" not in process.communicate()[1] and process.returncode == 0
    assert load_measures([Path("result.npz")])["s", "t", "repeat_adjacent"].over() == alone > 0
    assert "finished" in Path("log").read_text() and ADDRESS not in os.environ


def test_an_error_reaches_the_screen_the_log_and_the_status(job):
    with nursery():
        process = job()
        assert "ERROR: " in process.communicate()[1] and process.returncode == 1
    assert "ERROR: " in Path("log").read_text()


def test_a_job_runs_by_itself_if_the_nursery_is_gone(job, monkeypatch):
    Path("text").write_text("a\n")
    monkeypatch.setenv(ADDRESS, f"natlab-test-{os.getpid()}")
    process = job()
    assert "numpy" in process.communicate()[1] and process.returncode == 0


@pytest.mark.parametrize("victim", ["command", "copy"])
def test_the_command_and_its_copy_end_together(job, victim):
    os.mkfifo("text")  # which it waits to read for ever
    with nursery():
        process = job()
        wait_for(Path("log").exists, process)
        (copy,) = copies()
        os.kill(process.pid if victim == "command" else copy.pid, signal.SIGKILL)
        said = process.communicate(timeout=60)[1]  # the copy holds this pipe too
        assert process.returncode and ("was killed" in said) == (victim == "copy")
        while copies():
            time.sleep(0.05)
