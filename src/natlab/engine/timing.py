"""Timing searches, from source ids to target ids, on a machine whose speed comes and goes.

Two searches take turns at the same few sentences, so that whatever slows one slows the other.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch

from natlab.engine.decode import Searcher
from natlab.engine.route import COMPILED

Block = Sequence[Sequence[int]]  # the sources that one turn takes
WAITS = Path("/proc/thread-self/schedstat")  # Linux counts the time spent waiting for a core


def _clock(searcher: Searcher) -> Callable[[], float]:
    """Wall time. For one thread on a CPU, less the time in which another program had its core."""
    if searcher.runtime.device.type != "cpu" or torch.get_num_threads() > 1 or not WAITS.exists():
        return time.perf_counter
    return lambda: time.perf_counter() - int(WAITS.read_bytes().split()[1]) / 1e9


def rounds_in_turn(sides: Sequence[tuple[Searcher, Sequence[Block]]]) -> Iterator[list[float]]:
    """Without end: the seconds that each side takes for all its blocks, after warm-up.

    A search ends by reading its result on the host, so the device has finished when it returns.
    """
    for searcher, blocks in sides:
        # A shape is captured the second time it comes, and PyTorch on a CPU prepares for it the
        # first. A compiled search needs only its sessions and its memory, as for the longest.
        searcher(blocks[-1])
        passes = 2 if searcher.runtime.graphs else 0 if searcher.route.name == COMPILED else 1
        for block in list(blocks) * passes:
            searcher(block)
    clock, order = _clock(sides[0][0]), list(range(len(sides)))
    while True:
        seconds = [0.0] * len(sides)
        for index in range(len(sides[0][1])):
            for side in order:
                searcher, blocks = sides[side]
                began = clock()
                searcher(blocks[index])
                seconds[side] += clock() - began
            order.reverse()  # neither side always finds the caches as the other left them
        yield seconds
