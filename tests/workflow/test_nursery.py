"""Short jobs are forked from one process, and behave as if they ran on their own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from studies import wait_for

from natlab.data.codec import Languages
from natlab.driver.nursery import nursery
from natlab.evaluation.measure import load_measures
from natlab.files import write_json
from natlab.layout import Layout
from natlab.stages.evaluate import Repetition
from natlab.stages.handover import ADDRESS
from natlab.stages.job import order_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the nursery is for Linux")
LOG = Layout("s").log("job")


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layout, files = Layout("s"), {"text": Path("text"), "result": Path("result.npz")}
    job = Repetition(system="s", test="t", languages=Languages(source="de", target="en"), **files)
    step = job.step("job")._replace(outputs=[layout.report])
    write_json(Path("order"), order_of(job, step, layout))
    command = [sys.executable, "-X", "importtime", "-m", "natlab.stages", "evaluate.Repetition"]
    command.append("order")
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
    assert "finished" in LOG.read_text() and ADDRESS not in os.environ


def test_an_error_reaches_the_screen_the_log_and_the_status(job):
    with nursery():
        process = job()
        assert "ERROR: " in process.communicate()[1] and process.returncode == 1
    assert "ERROR: " in LOG.read_text()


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
        wait_for(LOG.exists, process)
        (copy,) = copies()
        os.kill(process.pid if victim == "command" else copy.pid, signal.SIGKILL)
        said = process.communicate(timeout=60)[1]  # the copy holds this pipe too
        assert process.returncode and ("was killed" in said) == (victim == "copy")
        while copies():
            time.sleep(0.05)


def test_it_forks_with_one_thread_and_onnx_runtime_starts_no_uploader():
    code = """
import os, sys
from natlab.stages.nursery import _prepare
_prepare(with_model=True)
assert "onnxruntime" in sys.modules and "ORT_DISABLE_TELEMETRY" not in os.environ
assert len(os.listdir("/proc/self/task")) == 1
"""
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_it_ends_if_the_driver_is_killed_while_it_is_still_starting():
    script = """
import os
from natlab.driver.nursery import nursery
with nursery():
    os.kill(os.getpid(), 9)
"""
    # The output stays open for as long as the nursery lives.
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert ended.returncode == -9
