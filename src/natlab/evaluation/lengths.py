"""Scores by sentence length."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class LengthOptions:
    width: int = 10  # words in a bucket
    last: int = 60  # all longer sentences share one

    def __post_init__(self) -> None:
        if self.width < 1 or self.last < self.width or self.last % self.width:
            raise ValueError("last must be a multiple of width, which is at least 1")


def buckets(words: list[float], options: LengthOptions) -> Iterator[tuple[str, np.ndarray]]:
    """The name of each bucket that has sentences, and which are in it."""
    width, count = options.width, options.last // options.width
    index = np.array([min(max(math.ceil(length / width) - 1, 0), count) for length in words])
    for bucket in np.unique(index).tolist():
        # Not "1-10", which a spreadsheet would take for a date.
        name = f"{bucket * width + 1} to {(bucket + 1) * width}"
        yield name if bucket < count else f"over {options.last}", index == bucket
