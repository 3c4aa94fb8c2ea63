"""Why a training pair is dropped. Each pair gets the first reason that applies."""

import logging
import unicodedata
from array import array
from collections.abc import Sequence, Set
from dataclasses import dataclass
from hashlib import blake2b
from itertools import compress
from math import log
from typing import Literal

import numpy as np

from natlab.data.classic import classic_language, classic_words
from natlab.data.codec import Languages
from natlab.data.language import identifier
from natlab.data.usual import Usual
from natlab.data.words import count_words

REASONS = ("empty", "too_long", "length_ratio", "copied", "held_out", "duplicate", "language")
LONGEST_MEAN_WORD = 25  # a line of few but endless words is over-long too
MAX_WORDS, LONGEST_LINE = 200, 4  # `auto` allows that many words, or that many usual lines
MAX_RATIO, DEVIATIONS = 2, 4  # times off the usual ratio; within one language, standard deviations
CLASSIC_RATIO, RATIO_SLACK = 2.5, 3  # and the words added to both sides


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    empty: bool = True
    too_long: bool = True
    length_ratio: bool = True
    copied: bool = True
    held_out: bool | list[str] = True  # or the test sets to hold out beside the validation set
    held_out_sources: bool = False  # match by the source alone, whatever the target
    duplicate: bool = True
    language: bool = True
    adaptive: bool = False  # judge by what is usual in the corpus, its languages and its task
    max_words: int | Literal["auto"] = MAX_WORDS
    max_ratio: float | Literal["auto"] = CLASSIC_RATIO
    max_dropped: float = 1.0  # the share of the pairs, repeats aside; past it the run stops

    def __post_init__(self) -> None:
        for name in ("max_words", "max_ratio"):
            if (value := getattr(self, name)) != "auto" and value < 1:
                raise ValueError(f"{name} must be at least 1, or auto")
        if not 0 <= self.max_dropped <= 1:
            raise ValueError("max_dropped must be a share, from 0 to 1")


def key(*sides: str) -> int:
    """64 bits that stand for a pair of lines."""
    return int.from_bytes(blake2b("\t".join(sides).encode(), digest_size=8).digest())


def loose_keys(source: str, target: str) -> tuple[int, int]:
    """Of the source alone, and of the pair. They are blind to case, spacing and Unicode form,
    which do not make a test sentence new."""
    sides = ["".join(unicodedata.normalize("NFKC", s).casefold().split()) for s in (source, target)]
    return key(sides[0]), key(*sides)


def find_repeats(keys: "array[int]") -> np.ndarray:  # [pairs] True where an earlier key is equal
    values = np.frombuffer(keys, dtype=np.uint64)
    repeat = np.ones(len(values), dtype=bool)
    # Sixteen slices by leading bits, so that sorting needs little memory beyond the keys.
    leading = np.empty(len(values), dtype=np.uint8)
    np.right_shift(values, 60, out=leading, casting="unsafe")
    for bits in range(16):
        places = np.flatnonzero(leading == bits)
        repeat[places[np.unique(values[places], return_index=True)[1]]] = False
    return repeat


class _ClassicLengths:
    """Words, with fixed limits."""

    def __init__(self, options: FilterOptions, languages: Languages) -> None:
        self.text, self.codes = languages.text, (languages.source, languages.target)
        self.max_words = MAX_WORDS if options.max_words == "auto" else options.max_words
        self.max_ratio = CLASSIC_RATIO if options.max_ratio == "auto" else options.max_ratio

    def _words(self, line: str, code: str) -> float:
        return max(classic_words(line, code, self.text), len(line) / LONGEST_MEAN_WORD)

    def __call__(self, source: str, target: str) -> tuple[bool, bool]:
        """Whether a side is too long, and whether the two differ too much."""
        short, long = sorted(map(self._words, (source, target), self.codes))
        return long > self.max_words, long + RATIO_SLACK > self.max_ratio * (short + RATIO_SLACK)


class _CorpusLengths:
    """Each pair against what is usual in its corpus."""

    def __init__(self, options: FilterOptions, languages: Languages, usual: Usual) -> None:
        self.deviation = usual.deviation
        self.source_words, self.target_words = (
            max(MAX_WORDS, LONGEST_LINE * words)
            if options.max_words == "auto"
            else options.max_words
            for words in (usual.source_words, usual.target_words)
        )
        # A summary's length follows its source's only loosely. A translation's follows closely,
        # so there a wide spread is the work of bad pairs, and must not excuse them.
        loose = DEVIATIONS * usual.spread if languages.are_one else 0
        auto = max(log(MAX_RATIO), loose)
        self.limit = auto if options.max_ratio == "auto" else log(options.max_ratio)

    def __call__(self, source: str, target: str) -> tuple[bool, bool]:
        too_long = _exceeds(source, self.source_words) or _exceeds(target, self.target_words)
        return too_long, self.deviation(source, target) > self.limit


def _exceeds(line: str, words: float) -> bool:
    """A word takes two characters at least, so most lines need no counting."""
    size = len(line)
    return size >= 2 * words and (size > words * LONGEST_MEAN_WORD or count_words(line) > words)


class PairFilter:
    def __init__(
        self,
        options: FilterOptions,
        languages: Languages,
        held_out: set[int],
        usual: Usual,
    ) -> None:
        self.options = options
        self.held_out = held_out
        self.lengths = (
            _CorpusLengths(options, languages, usual)
            if options.adaptive
            else _ClassicLengths(options, languages)
        )
        # Within one language, a line that needs no change is a lesson too.
        self.drops_copies = options.copied and not (options.adaptive and languages.are_one)
        self.labels: list[Set[str]] = []  # for each side, as the identifier names its language
        if options.language:
            self.labels = [self._labels(code) for code in (languages.source, languages.target)]

    def _labels(self, code: str) -> Set[str]:
        classic = identifier().known & {classic_language(code)}
        if not (labels := identifier().labels(code) if self.options.adaptive else classic):
            logging.warning(f"The language filter does not know '{code}' and passes that side.")
        return labels

    def reasons(self, pairs: Sequence[tuple[str, str, bool]]) -> list[str | None]:
        """Of each source and target, with single spaces and none at the ends, and whether the two
        came before. It is quickest for some thousands at a time."""
        found = [self._reason(*pair) for pair in pairs]
        for side, labels in enumerate(self.labels):
            left = [index for index, reason in enumerate(found) if not reason]
            lines = [str(pairs[index][side]) for index in left]
            for index in compress(left, identifier().foreign(lines, labels)):
                found[index] = "language"
        return found

    def _reason(self, source: str, target: str, repeat: bool) -> str | None:
        on = self.options
        too_long, uneven = self.lengths(source, target)
        if on.empty and not (source and target):
            return "empty"
        if on.too_long and too_long:
            return "too_long"
        if on.length_ratio and uneven:
            return "length_ratio"
        if self.drops_copies and source.casefold() == target.casefold():
            return "copied"
        if self.held_out and not self.held_out.isdisjoint(loose_keys(source, target)):
            return "held_out"
        if on.duplicate and repeat:
            return "duplicate"
        return None
