"""Whether an output's lines stand beside the references that they translate."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from math import log, sqrt
from typing import Any, NamedTuple

import numpy as np

from natlab.data.words import units

COMMON = 50  # a word in more references than this points to none of them, and would cost time
ALIKE = 0.15  # the least cosine that counts as a match
SHORTEST_SLIP = 4  # matches in a row at one distance
SHORTEST_RECOVERY = 20  # matches in their own place that end a slip; neighbours may be alike
LINES_AT_ONCE = 1024


class Slip(NamedTuple):
    first: int  # the output's lines, from 0
    last: int
    by: int  # where their references are, less where they are themselves


def _features(line: str) -> set[object]:
    words = units(line)
    return {*words, *pairwise(words)}


class Matcher:
    """Finds the reference that is most like a line: the cosine of their rare words and word pairs,
    each weighed by its rarity."""

    def __init__(self, references: list[str]) -> None:
        rows = list(map(_features, references))
        counts = Counter(feature for row in rows for feature in row)
        self.unseen = log(1 + len(rows))
        self.weights = {feature: log(1 + len(rows) / n) for feature, n in counts.items()}
        rare = (feature for feature, n in counts.items() if n <= COMMON)
        self.columns = {feature: column for column, feature in enumerate(rare)}
        self.references = self._matrix(rows).T.tocsr()  # [feature, reference]

    def _matrix(self, rows: list[set[object]]) -> Any:  # [line, feature], sparse
        from scipy.sparse import csr_array  # it is slow to import

        values, columns, ends = [], [], [0]
        for row in rows:
            norm = sqrt(sum(self.weights.get(feature, self.unseen) ** 2 for feature in row))
            for feature in row & self.columns.keys():
                values.append(self.weights[feature] / norm)
                columns.append(self.columns[feature])
            ends.append(len(values))
        return csr_array((values, columns, ends), shape=(len(rows), len(self.columns)), dtype=float)

    def matches(self, lines: list[str]) -> Iterator[tuple[int, int]]:
        """Each line that is like a reference, with that reference. Doubt favours its own."""
        for start in range(0, len(lines), LINES_AT_ONCE):
            rows = list(map(_features, lines[start : start + LINES_AT_ONCE]))
            cosines = self._matrix(rows) @ self.references  # [line, reference], sparse
            for line, (low, high) in enumerate(pairwise(cosines.indptr.tolist()), start):
                values, places = cosines.data[low:high], cosines.indices[low:high]
                if (best := values.max(initial=0)) < ALIKE:
                    continue
                if 2 * values[places == line].sum() >= best:
                    yield line, line
                else:  # of equal references, the nearest
                    tied = places[values >= best - 1e-9]
                    yield line, int(tied[np.argmin(abs(tied - line))])


def slips(matches: list[tuple[int, int]]) -> list[Slip]:
    """Stretches of lines that all match the reference a fixed distance away."""
    found: list[Slip] = []
    previous = 0
    for by, group in groupby(matches, lambda match: match[1] - match[0]):
        lines = [line for line, _ in group]
        if len(lines) < (SHORTEST_SLIP if by else SHORTEST_RECOVERY):
            continue
        if by:  # a stray match does not end a stretch
            found.append(Slip(found.pop().first if by == previous else lines[0], lines[-1], by))
        previous = by
    return found


def is_shuffled(matches: list[tuple[int, int]], lines: int) -> bool:
    """Whether the lines match many references, but hardly ever their own. A system that has learnt
    nothing repeats itself, and so matches few."""
    elsewhere = [reference for line, reference in matches if reference != line]
    return len(set(elsewhere)) >= max(10, lines / 3, 5 * (len(matches) - len(elsewhere)))
