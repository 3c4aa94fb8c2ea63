"""BLEU and chrF of many resamples at once, from sacreBLEU's counts and with its defaults."""

import numpy as np


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """0 where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)


def bleu(sums: np.ndarray) -> np.ndarray:  # [samples, 10] -> [samples]
    written, wanted, matches, totals = sums[:, 0], sums[:, 1], sums[:, 2:6], sums[:, 6:]
    smoothed = np.where(matches > 0, matches, 0.5 ** (matches == 0).cumsum(1))
    brevity = np.exp(np.minimum(1 - _ratio(wanted, written), 0))
    return 100 * brevity * _ratio(smoothed, totals).prod(1) ** 0.25 * matches.any(1)


def chrf(sums: np.ndarray) -> np.ndarray:  # [samples, 3 * orders] -> [samples]
    written, wanted, matches = sums[:, 0::3], sums[:, 1::3], sums[:, 2::3]
    orders = ((written > 0) & (wanted > 0)).sum(1)
    precision, recall = (_ratio(_ratio(matches, side).sum(1), orders) for side in (written, wanted))
    return 100 * _ratio(5 * precision * recall, 4 * precision + recall)
