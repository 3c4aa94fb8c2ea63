"""Comparing two systems on any metric: a bootstrap interval, and a p by paired randomisation.

The bootstrap's own p is too small when few sentences differ. Swapping the two systems' outputs at
random holds its level for any number of them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from natlab.evaluation.measure import Measured

RESAMPLES = 1000
LEVEL = 0.01  # below this, a difference is marked
FEWEST = 10  # sentences; an interval from fewer would be far too narrow
ROWS_AT_ONCE = 1024
TIE = 1e-9  # scores this near are equal, but for rounding


class Difference(NamedTuple):
    delta: float  # the system's score less the baseline's
    low: float | None  # of the 95% interval
    high: float | None
    p: float  # two-sided


class _Resampled(NamedTuple):
    measured: Measured  # held, so that its id stays its own
    scores: np.ndarray  # [resamples] of the bootstrap
    kept: np.ndarray  # [resamples, numbers] the sums over the rows that stay with the system
    given: np.ndarray  # and over those that go to the other


@lru_cache(maxsize=4)
def _draws(rows: int, seed: int) -> np.ndarray:
    """[rows, 2 * resamples]: how often the bootstrap draws each row, then whether it is swapped."""
    rng, draws = np.random.default_rng(seed), np.empty((2 * RESAMPLES, rows), np.uint8)
    for counts in draws[:RESAMPLES]:
        counts[:] = np.bincount(rng.integers(rows, size=rows), minlength=rows)
    draws[RESAMPLES:] = rng.integers(2, size=(RESAMPLES, rows), dtype=np.uint8)
    return np.ascontiguousarray(draws.T)


class Bootstrap:
    """Every system sees the same draws, so each is resampled once however often compared."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.known: dict[tuple[int, bytes], _Resampled] = {}

    def _resampled(self, measured: Measured, rows: np.ndarray) -> _Resampled:
        key = id(measured), np.packbits(rows).tobytes()
        if key not in self.known:
            statistics = measured.statistics[rows]
            draws = _draws(len(statistics), self.seed)
            if measured.kind == "sum":  # counts of rare events: most rows add nothing
                used = np.flatnonzero(statistics[:, 0])
                statistics, draws = statistics[used], draws[used]
            sums = np.zeros((2 * RESAMPLES, statistics.shape[1]))
            for start in range(0, len(statistics), ROWS_AT_ONCE):
                part = slice(start, start + ROWS_AT_ONCE)
                sums += draws[part].T.astype(float) @ statistics[part]
            scores, given = measured.from_sums(sums[:RESAMPLES]), sums[RESAMPLES:].copy()
            self.known[key] = _Resampled(measured, scores, statistics.sum(0) - given, given)
        return self.known[key]

    def compare(self, system: Measured, baseline: Measured) -> Difference | None:
        """On the rows that both have a score for; None if there are none."""
        if len(system.statistics) != len(baseline.statistics):
            return None
        rows = system.present & baseline.present
        score, other = system.over(rows), baseline.over(rows)
        if score is None or other is None:
            return None
        ours, theirs = self._resampled(system, rows), self._resampled(baseline, rows)
        swapped = system.from_sums(ours.kept + theirs.given)
        swapped -= system.from_sums(theirs.kept + ours.given)
        as_large = int((abs(swapped) >= abs(score - other) - TIE).sum())
        bounds = np.percentile((ours.scores - theirs.scores).round(9), [2.5, 97.5]).tolist()
        low, high = bounds if rows.sum() >= FEWEST else (None, None)
        return Difference(round(score - other, 9), low, high, (1 + as_large) / (RESAMPLES + 1))
