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


def answers(python: Path | str, function: str, *arguments: Any, threads: int = 1) -> Iterator[Any]:
    """What a function returns, or each thing that it yields; it waits until the next is asked for.
    `function` is `module.name`, within this package."""
    paths = [str(ROOT), str(ROOT / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": str(threads)}
    command, pipe = [python, "-m", "benchmarks.process", function], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env) as child:
        child.stdin.write(pickle.dumps(arguments))
        while not child.stdin.flush() and child.stdout.peek(1):
            yield pickle.load(child.stdout)
            child.stdin.write(b".")
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)


def call(python: Path | str, function: str, *arguments: Any) -> Any:
    (answer,) = answers(python, function, *arguments)
    return answer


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
        result = function(*pickle.load(sys.stdin.buffer))
        for answer in result if isinstance(result, Iterator) else [result]:
            pickle.dump(answer, reply)
            reply.flush()
            sys.stdin.buffer.read(1)


if __name__ == "__main__":
    _answer(*sys.argv[1].split("."))
