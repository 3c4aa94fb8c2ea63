"""What is wrong with a command, or with the folder it runs in, is said in one line."""

import io
import os
import socket
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path

import pytest
import snakemake.cli  # noqa: F401  another user may not be able to read it
from capped import capped
from studies import BIN

from natlab import cli
from natlab.config import load_study
from natlab.driver import Run
from natlab.driver.owner import check_owner
from natlab.errors import UserError
from natlab.files import write_lines
from natlab.layout import Layout
from natlab.ledger import Step
from natlab.methods.at import At
from natlab.methods.base import Blueprint, NoOptions
from natlab.parts.options import ModelOptions
from natlab.stages.base import Job
from natlab.stages.ending import Ending
from natlab.stages.job import perform

STUDY = (
    "{name: s, source: de, target: en, tests: {t: {target: a}}, systems: {x: {outputs: {t: a}}}}"
)
NOBODY = 65534


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o755)
    write_lines(Path("s.yaml"), [STUDY])
    write_lines(Path("loop.yaml"), ["a: &a {a: *a}"])
    for name in ("a", "results/s/notes"):
        write_lines(Path(name), ["{}"])


def leave_root():
    """Permissions do not hold root back."""
    if os.getuid() == 0:
        os.setuid(NOBODY)


def refusal(command, as_user=False):
    def call():
        sys.argv = ["natlab", *command.split()]
        with redirect_stderr(io.StringIO()) as printed:
            if as_user:
                leave_root()
            return cli.main(), printed.getvalue()

    status, message = capped(call)
    assert status == 1 and message.count("\n") == 1, message
    return message


@pytest.mark.parametrize(
    "command, message",
    [
        ("ui --port 99999", "--port must be between 1 and 65535"),
        ("ui --port 0", "--port must be between 1 and 65535"),
        ("run s.yaml --cores -1", "--cores must be at least 1"),
        ("run s.yaml --jobs=0", "--jobs must be at least 1"),
        ("run s.yaml -c0", "-c must be at least 1"),
        ("run s.yaml --config speed", "--config takes a top-level key"),
        ("run --configfile lost.yaml", "Cannot read lost.yaml"),
        ("run --configfile=loop.yaml", "loop.yaml, line 1: *a stands inside itself"),
        ("run loop.yaml", "loop.yaml, line 1: *a stands inside itself"),
        (f"report {'x' * 300}", "File name too long"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_options_are_refused(command, message):
    assert message in refusal(command)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in refusal(f"ui --port {port}")


def test_a_read_only_working_folder_is_named(tmp_path):
    tmp_path.chmod(0o555)
    assert f"Cannot write in {tmp_path}: Permission denied" in refusal("run s.yaml", as_user=True)


@pytest.mark.parametrize("locked", ["results", "results/s"])
def test_a_read_only_results_folder_is_named(tmp_path, locked):
    Path("results").chmod(0o777)
    Path(locked).chmod(0o555)

    def start():
        run = Run([Path("s.yaml")], {}, "driver")
        leave_root()
        with redirect_stderr(io.StringIO()) as printed, pytest.raises(SystemExit):
            run.prepare(gpu=False)
        return printed.getvalue()

    assert f"Cannot write in {tmp_path / locked}: Permission denied" in capped(start)


def test_a_model_too_large_for_the_machine_is_no_traceback():
    shape = ModelOptions(encoder_layers=1, decoder_layers=1, dim=16384)

    class Build(Job):
        def run(self):
            Blueprint(method=At, shape=shape, options=NoOptions(), vocabulary_size=20).build()

    ending = capped(lambda: perform(Build(), Step("train/at", {}, [], []), Layout("s")))
    assert ending is Ending.KILLED  # so a cluster tries again, with more memory
    log = Layout("s").log("train/at").read_text()
    assert "train/at ran out of memory" in log and "Traceback" not in log


def test_a_study_named_like_a_number_keeps_its_folder():
    first, second = Path("first.yaml"), Path("second.yaml")
    write_lines(first, [STUDY.replace("name: s", "name: 1.10")])
    write_lines(second, [STUDY.replace("name: s", "name: 1.10, seed: 2")])
    run = Run([first], {}, "driver")
    run.prepare(gpu=False)
    run.lock.release()
    with pytest.raises(UserError, match=r"results/1\.10 holds the results of first\.yaml"):
        check_owner(second, load_study(second))


def test_a_logged_warning_does_not_make_snakemake_say_everything_twice():
    metric = ["import logging", "logging.warning('Mind.')", "def score(translation): return 1"]
    write_lines(Path("loud.py"), metric)
    command = [BIN / "natlab", "run", "s.yaml", "-n", "--config", "metrics=[loud.py]"]
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert "natlab: Mind." in output and output.count("Building DAG") == 1, output
