"""sacremoses's tokeniser, asked once for each distinct word in place of each line.

Moses's rules look no further than a word, the start of the line, and the next word's first
character. Text repeats its words, so nearly every one is a look-up. The tokens are the same.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from sacremoses import MosesTokenizer

CACHED_WORDS = 1 << 20
CONTEXTUAL = re.compile("[.,']").search


class QuickTokenizer(MosesTokenizer):
    """sacremoses builds these two sets again at every full stop."""

    LOWER = frozenset(MosesTokenizer.IsLower)

    def __init__(self, language: str) -> None:
        super().__init__(language)
        self.ALPHA = frozenset(self.IsAlpha)  # a language may add its script

    def islower(self, text: str) -> bool:
        return self.LOWER.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self.ALPHA.isdisjoint(text)


class Moses:
    def __init__(self, language: str) -> None:
        self.moses = QuickTokenizer(language)
        # Without full stops, commas and apostrophes, each symbol is a token and so is each run.
        self.runs = re.compile(f"[-`{self.moses.IsAlnum}]+|.").findall
        self.abbreviations = {*self.moses.NONBREAKING_PREFIXES, *self.moses.NUMERIC_ONLY_PREFIXES}
        self.known: dict[str, tuple[str, ...]] = {}  # words that split the same way everywhere
        self._in_context = lru_cache(CACHED_WORDS)(self._ask)

    def __call__(self, line: str) -> list[str]:
        words, known = line.split(), self.known.get
        line = " ".join(words)
        # Control characters vanish, and one apostrophe's rule can use up the space before another.
        if "' '" in line or "MULTI" in line or not line.isprintable():
            return self.moses.tokenize(line, escape=False)
        tokens: list[str] = []
        for place, word in enumerate(words):
            tokens += known(word) or self._split(word, place, words)
        return tokens

    def _split(self, word: str, place: int, words: list[str]) -> Sequence[str]:
        stem, mark = (word[:-1], word[-1]) if word[-1] in ",." else (word, "")
        plain = stem and not CONTEXTUAL(stem)
        tokens = (*self.runs(stem), *mark) if plain else ()
        if not plain or mark == ".":
            after = words[place + 1][0] if place + 1 < len(words) else ""
            if after:  # all that matters is its kind
                after = "a" if self.moses.islower(after) else "0" if "0" <= after <= "9" else "A"
            if plain and after != "a" and tokens[-2] not in self.abbreviations:
                return tokens
            return self._in_context("A" if place else "", word, after)
        if len(self.known) >= CACHED_WORDS:
            self.known.clear()
        self.known[word] = tokens
        return tokens

    def _ask(self, before: str, word: str, after: str) -> list[str]:
        tokens = self.moses.tokenize(f"{before} {word} {after}", escape=False)
        return tokens[len(before) : len(tokens) - len(after)]
