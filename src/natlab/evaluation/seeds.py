"""Whether a gap between two systems is larger than what the training seed alone moves."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

LEVEL = 0.05  # a few seeds seldom reach the sentences' 0.01


def gap(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """The difference of the means, and its two-sided p by Welch's t-test.

    One side may be a single score that no seed moves, such as that of someone's outputs.
    """
    from scipy.special import stdtr

    delta = fmean(ours) - fmean(theirs)
    errors = [
        (variance(side) / len(side), len(side) - 1) for side in (ours, theirs) if len(side) > 1
    ]
    if not (total := sum(error for error, _ in errors)):
        # With no spread there is no t. This is the chance of seeds falling so neatly apart.
        return delta, 2 / math.comb(len(ours) + len(theirs), len(ours)) if delta else 1.0
    freedom = total**2 / sum(error**2 / count for error, count in errors)
    return delta, 2 * float(stdtr(freedom, -abs(delta) / math.sqrt(total)))
