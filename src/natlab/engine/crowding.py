"""Keeping several threads from collapsing when other programs want the cores.

PyTorch's threads spin between operations. That is a third quicker on free cores, but a thread that
spins while its partner has no core wastes whole time slices, thousands of times an update. Using
fewer threads for a while would change the rounding, and so the weights. GNU OpenMP does stop
spinning when it has more threads than the machine has cores, so idle ones are added while it is
crowded.
"""

import ctypes
import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Thread

import torch

TASKS = Path("/proc/self/task")
SECONDS = 0.25  # between looks
CROWDED, FREE = 0.15, 0.03  # seconds that the threads wait for a core, in each second


def _waited() -> float:
    total = 0
    for task in TASKS.iterdir():
        with suppress(OSError):  # it has ended
            total += int((task / "schedstat").read_bytes().split()[1])
    return total / 1e9


def _waiting() -> float:
    before = _waited()
    time.sleep(SECONDS)
    return (_waited() - before) / SECONDS


def _hold_idle_threads(library: ctypes.CDLL) -> None:
    """OpenMP keeps a thread's team until that thread ends."""
    library.GOMP_parallel(library.getpid, None, len(os.sched_getaffinity(0)) + 1, 0)
    while _waiting() > FREE:
        pass


def _watch(library: ctypes.CDLL) -> None:
    while True:
        if _waiting() > CROWDED:
            holder = Thread(target=_hold_idle_threads, args=(library,), daemon=True)
            holder.start()
            holder.join()


@cache
def yield_when_crowded() -> None:
    """From now on. It needs Linux and GNU OpenMP, which PyTorch uses there."""
    if torch.get_num_threads() > 1 and TASKS.exists():
        library = ctypes.CDLL(None)
        if hasattr(library, "GOMP_parallel"):
            Thread(target=_watch, args=(library,), daemon=True).start()
