"""Why a training pair is dropped. Each pair gets the first reason that applies."""

import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import compress

import numpy as np

from natlab.data.classic import classic_language, classic_words
from natlab.data.codec import Languages
from natlab.data.language import LanguageCheck

REASONS = ("empty", "too_long", "length_ratio", "copied", "held_out", "duplicate", "language")
LONGEST_MEAN_WORD = 25  # a line of few but endless words is over-long too
RATIO_SLACK = 3  # words added to both sides: one word may well translate as four


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    empty: bool = True
    too_long: bool = True
    length_ratio: bool = True
    copied: bool = True
    held_out: bool = True
    duplicate: bool = True
    language: bool = True
    max_words: int = 200
    max_ratio: float = 2.5

    def __post_init__(self) -> None:
        if self.max_words < 1 or self.max_ratio < 1:
            raise ValueError("max_words and max_ratio must be at least 1")


def key(*sides: str) -> int:
    """64 bits that stand for a pair of lines."""
    return int.from_bytes(blake2b("\t".join(sides).encode(), digest_size=8).digest())


def loose_key(*sides: str) -> int:
    """A key blind to case, spacing and Unicode form, which do not make a test sentence new."""
    return key(*("".join(unicodedata.normalize("NFKC", s).casefold().split()) for s in sides))


def held_out_keys(rows: Iterable[tuple[str, ...]]) -> set[int]:
    """Keys of a source with each of its references, or alone where it has none."""
    keys = set()
    for source, *references in rows:
        keys.update([loose_key(source, r) for r in references] or [loose_key(source)])
    return keys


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


class PairFilter:
    def __init__(self, options: FilterOptions, languages: Languages, held_out: set[int]) -> None:
        self.options = options
        self.held_out = held_out
        self.text = languages.text
        self.languages = classic_language(languages.source), classic_language(languages.target)
        self.check = LanguageCheck(self.languages) if options.language else None

    def _words(self, line: str, language: str) -> float:
        return max(classic_words(line, language, self.text), len(line) / LONGEST_MEAN_WORD)

    def reasons(self, pairs: Sequence[tuple[str, str, bool]]) -> list[str | None]:
        """Of each source and target, with single spaces and none at the ends, and whether the two
        came before. It is quickest for some thousands at a time."""
        found = [self._reason(*pair) for pair in pairs]
        if not self.check:
            return found
        for side, language in enumerate(self.languages):
            left = [index for index, reason in enumerate(found) if not reason]
            lines = [str(pairs[index][side]) for index in left]
            for index in compress(left, self.check.foreign(lines, language)):
                found[index] = "language"
        return found

    def _reason(self, source: str, target: str, repeat: bool) -> str | None:
        on, pair = self.options, (source, target)
        short, long = sorted(map(self._words, pair, self.languages))
        if on.empty and not (source and target):
            return "empty"
        if on.too_long and long > on.max_words:
            return "too_long"
        if on.length_ratio and long + RATIO_SLACK > on.max_ratio * (short + RATIO_SLACK):
            return "length_ratio"
        if on.copied and source.casefold() == target.casefold():
            return "copied"
        if on.held_out and not self.held_out.isdisjoint((loose_key(*pair), loose_key(source))):
            return "held_out"
        if on.duplicate and repeat:
            return "duplicate"
        return None
