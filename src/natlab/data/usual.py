"""What lengths are usual in a corpus, so that the filters need know nothing of its languages."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log

import numpy as np

from natlab.data.words import count_words

SAMPLE = 2000  # pairs, about
SLACK = 2  # words added to both sides: one word may well translate as four


def sampled(keys: np.ndarray, repeats: np.ndarray) -> set[int]:  # both [pairs]
    """The places of the pairs to measure. Their content chooses them, so their order does not."""
    step = np.uint64(max((len(keys) - int(repeats.sum())) // SAMPLE, 1))
    parts = range(0, len(keys), 1 << 20)  # a part at a time, for memory
    found = (at + np.flatnonzero(keys[at : at + (1 << 20)] % step == 0) for at in parts)
    return {place for places in found for place in places[~repeats[places]].tolist()}


@dataclass(frozen=True, kw_only=True)
class Usual:
    """Lengths are in UTF-8 bytes, which weigh a Latin name in a Chinese line better than
    characters do. Medians stand firm against the bad pairs that are still there."""

    source_words: float = 0  # in a line
    target_words: float = 0
    source_slack: float = 12  # bytes
    target_slack: float = 12
    log_ratio: float = 0  # of the target's length to the source's
    spread: float = 0  # its standard deviation, from the median deviation

    @classmethod
    def measure(cls, pairs: Iterable[tuple[str, str]]) -> "Usual":
        rows = [
            [(len(side.encode()), count_words(side)) for side in pair]
            for pair in pairs
            if all(pair) and pair[0] != pair[1]
        ]
        if not rows:
            return cls()
        size, words = np.array(rows).transpose(2, 0, 1)  # each [pairs, side]
        usual_words = np.median(words, axis=0)
        # The same share of a usual line on both sides, as one of them may have no spaces at all.
        slack = np.median(size, axis=0) * SLACK / usual_words.max()
        ratios = np.diff(np.log(size + slack))
        middle = np.median(ratios)
        return cls(
            source_words=float(usual_words[0]),
            target_words=float(usual_words[1]),
            source_slack=float(slack[0]),
            target_slack=float(slack[1]),
            log_ratio=float(middle),
            spread=float(1.4826 * np.median(abs(ratios - middle))),
        )

    def deviation(self, source: str, target: str) -> float:
        """The logarithm of how many times a pair's ratio is off the usual one."""
        ours = len(target.encode()) + self.target_slack
        return abs(log(ours / (len(source.encode()) + self.source_slack)) - self.log_ratio)
