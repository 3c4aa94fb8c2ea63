"""Timing a model through the code that translates: from source ids to target ids."""

import time
from collections.abc import Sequence

from natlab.engine.decode import Searcher


def time_passes(searcher: Searcher, sources: Sequence[Sequence[int]], runs: int) -> list[float]:
    """Seconds for each pass over the sources, after warm-up.

    A search ends by reading its result on the host, so the device has finished when it returns.
    """
    # A shape is captured the second time it comes, and a CPU compiles its kernels the first.
    warm_up = 2 if searcher.runtime.graphs else 1
    seconds = []
    for _ in range(warm_up + runs):
        began = time.perf_counter()
        searcher(sources)
        seconds.append(time.perf_counter() - began)
    return seconds[warm_up:]
