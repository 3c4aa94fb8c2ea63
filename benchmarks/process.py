"""Calling a function in a fresh interpreter, so that no tool inherits caches or memory."""

import importlib
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".venv-peers/bin/python"


def call(python: Path | str, function: str, *arguments: Any, threads: int = 1) -> Any:
    """`function` is `module.name`, within this package."""
    paths = [str(ROOT), str(ROOT / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": str(threads)}
    command, given = [python, "-m", "benchmarks.process", function], pickle.dumps(arguments)
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, env=env, check=True)
    return pickle.loads(done.stdout)


@contextmanager
def one_core() -> Iterator[None]:
    """All processes started inside share a single core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _answer(module: str, name: str) -> None:
    logging.disable(logging.INFO)
    with os.fdopen(os.dup(1), "wb") as reply:
        os.dup2(2, 1)  # what a library prints must stay out of the reply
        function = getattr(importlib.import_module(f"benchmarks.{module}"), name)
        pickle.dump(function(*pickle.load(sys.stdin.buffer)), reply)


if __name__ == "__main__":
    _answer(*sys.argv[1].split("."))
