"""Timing searches, from source ids to target ids, on a machine whose speed comes and goes.

Two searches take turns at the same few sentences, so that whatever slows one slows the other.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch

from natlab.engine.translator import Sources, Translator

WAITS = Path("/proc/thread-self/schedstat")  # Linux counts the time spent waiting for a core


class Stopwatch:
    """Wall time. For one thread on a CPU, less the time in which another program had its core."""

    def __init__(self, one_thread: bool) -> None:
        self.discounts = one_thread and WAITS.exists()

    def _waited(self) -> float:
        return int(WAITS.read_bytes().split()[1]) / 1e9 if self.discounts else 0.0

    def _now(self) -> float:
        while True:  # a wait between the two readings would turn the clock back
            waited, wall = self._waited(), time.perf_counter()
            if waited == self._waited():
                return wall - waited

    def __call__(self, work: Callable[[Sources], object], block: Sources) -> float:
        began, used = self._now(), time.thread_time()
        work(block)
        used = time.thread_time() - used
        # The kernel counts waits on a clock of its own, which can run ahead of the wall's.
        return max(self._now() - began, used)


def rounds_in_turn(sides: Sequence[tuple[Translator, Sequence[Sources]]]) -> Iterator[list[float]]:
    """Without end: the seconds that each side takes for all its blocks, after warm-up. A block is
    the sources that one turn takes."""
    for translator, blocks in sides:
        translator.warm_up(blocks)
    on_cpu = sides[0][0].runtime.device.type == "cpu"
    timed, order = Stopwatch(on_cpu and torch.get_num_threads() == 1), list(range(len(sides)))
    while True:
        seconds = [0.0] * len(sides)
        for index in range(len(sides[0][1])):
            for side in order:
                translator, blocks = sides[side]
                seconds[side] += timed(translator.search, blocks[index])
            order.reverse()  # neither side always finds the caches as the other left them
        yield seconds
