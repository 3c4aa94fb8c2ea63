"""What is wrong with a command, or with the folder it runs in, is said in one line."""

import io
import os
import socket
import sys
from contextlib import redirect_stderr
from pathlib import Path

import pytest
import snakemake.cli  # noqa: F401  another user may not be able to read it
from capped import capped

from natlab import cli
from natlab.driver import open_study  # noqa: F401
from natlab.files import write_lines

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
    for name in ("a", "results/mlflow.db", "results/s/study.json"):
        write_lines(Path(name), ["{}"])


def refusal(command, as_user=False):
    def call():
        sys.argv = ["natlab", *command.split()]
        with redirect_stderr(io.StringIO()) as printed:
            if as_user and os.getuid() == 0:  # permissions do not hold root back
                os.setuid(NOBODY)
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
