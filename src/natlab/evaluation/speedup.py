"""How many times as fast one system is as another, and how sure that is."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

NOISY = 1.1  # a speed-up whose interval reaches further than this factor should not be quoted


class Speedup(NamedTuple):
    value: float
    margin: float  # the factor that its 95% interval reaches, to either side

    @classmethod
    def of(cls, ours: Sequence[float], theirs: Sequence[float]) -> "Speedup":
        """From the seconds of the same rounds: a t interval for the mean log ratio."""
        from scipy.special import stdtrit  # it is slow to import

        logs = [math.log(other / own) for own, other in zip(ours, theirs, strict=True)]
        error = stdev(logs) / math.sqrt(len(logs))
        return cls(math.exp(fmean(logs)), math.exp(stdtrit(len(logs) - 1, 0.975) * error))

    def over(self, other: "Speedup") -> "Speedup":
        """Both were timed against the same third system, at different times."""
        margin = math.hypot(math.log(self.margin), math.log(other.margin))
        return Speedup(self.value / other.value, math.exp(margin))

    @property
    def bounds(self) -> tuple[float, float]:
        return self.value / self.margin, self.value * self.margin


SAME = Speedup(1.0, 1.0)
