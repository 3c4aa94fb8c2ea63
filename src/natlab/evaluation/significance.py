"""The paired bootstrap, for any metric."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from natlab.evaluation.measure import Measured

RESAMPLES = 1000
LEVEL = 0.01  # below this, a difference is marked
ROWS_AT_ONCE = 2048


class Difference(NamedTuple):
    delta: float  # the system's score less the baseline's
    low: float  # of the 95% interval
    high: float
    p: float


@lru_cache(maxsize=4)
def _draws(rows: int, seed: int) -> np.ndarray:  # [rows, resamples] how often each row is drawn
    rng = np.random.default_rng(seed)
    counts = (np.bincount(rng.integers(rows, size=rows), minlength=rows) for _ in range(RESAMPLES))
    return np.stack([count.astype(np.uint8) for count in counts], 1)


class Bootstrap:
    """Every system sees the same resamples, so each is resampled once however often compared."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.known: dict[tuple[int, bytes], tuple[Measured, np.ndarray]] = {}

    def _resampled(self, measured: Measured, rows: np.ndarray) -> np.ndarray:  # [resamples]
        key = id(measured), np.packbits(rows).tobytes()
        if key not in self.known:
            statistics = measured.statistics[rows]
            draws = _draws(len(statistics), self.seed)
            sums = np.zeros((RESAMPLES, statistics.shape[1]))
            used = np.flatnonzero(statistics[:, 0]) if measured.kind == "sum" else None
            if used is not None:  # counts of rare events: most rows add nothing
                statistics, draws = statistics[used], draws[used]
            for start in range(0, len(statistics), ROWS_AT_ONCE):
                part = slice(start, start + ROWS_AT_ONCE)
                sums += draws[part].T.astype(float) @ statistics[part]
            self.known[key] = measured, measured.from_sums(sums)  # held, so its id stays its own
        return self.known[key][1]

    def compare(self, system: Measured, baseline: Measured) -> Difference | None:
        """On the rows that both have a score for; None if there are none."""
        if len(system.statistics) != len(baseline.statistics):
            return None
        rows = system.present & baseline.present
        ours, theirs = system.over(rows), baseline.over(rows)
        if ours is None or theirs is None:
            return None
        deltas = self._resampled(system, rows) - self._resampled(baseline, rows)
        # A tie is no win, so identical systems give p = 1. Rounding must not break ties.
        delta, deltas = round(ours - theirs, 9), deltas.round(9)
        not_won = int((deltas * np.sign(delta) <= 0).sum())
        low, high = np.percentile(deltas, [2.5, 97.5]).tolist()
        return Difference(delta, low, high, (1 + not_won) / (RESAMPLES + 1))
