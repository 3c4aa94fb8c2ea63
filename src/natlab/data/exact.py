"""Tokens that join back into exactly their line, by the same rules in every language.

Words are split from punctuation and symbols. A mark carries a joiner on each side where it touched
its neighbour, so a word is the same token wherever it stands: `(km/h)` is `(￭ km ￭/￭ h ￭)`.
"""

from functools import lru_cache
from pathlib import Path

import regex

from natlab.data.bpe import Bpe

JOINER = "\uffed"
# No text in NFC holds this character, so it can stand for a joiner that the text itself has.
STAND_IN = "\u2adc"
_LETTERS = r"[\p{L}\p{M}\p{N}\p{Cf}]+"  # with accents, tone marks and zero-width joiners
_INSIDE = r"(?:[-\u0f0b]|(?<=\d)[.,](?=\d))"  # a hyphen, Tibetan's syllable dot, a number's point
_WORD = rf"{_LETTERS}(?:{_INSIDE}{_LETTERS})*"
_MARK = r"(?:\.+|.)[\p{M}\p{Emoji_Modifier}]*"
_FIND = regex.compile(f"({_WORD})|({_MARK})").findall


@lru_cache(1 << 16)
def _apart(chunk: str) -> list[str]:
    """The tokens of what stands between two spaces."""
    found = _FIND(chunk.replace(JOINER, STAND_IN))
    first_word = next((at for at, (word, _) in enumerate(found) if word), 0)
    tokens = []
    for at, (word, mark) in enumerate(found):
        opens = at < first_word or (at + 1 < len(found) and bool(found[at + 1][0]))
        tokens.append(word or JOINER * (at > first_word) + mark + JOINER * opens)
    return tokens


def split(line: str) -> list[str]:
    """`line` is in NFC."""
    tokens = []
    for chunk in line.split():
        if chunk.isalpha():
            tokens.append(chunk)
        else:
            tokens += _apart(chunk)
    return tokens


def join(tokens: list[str]) -> str:
    """A model may write a joiner anywhere, and it never shows."""
    parts = " ".join(tokens).split(JOINER)
    return "".join(map(str.strip, parts)).replace(STAND_IN, JOINER)


def is_whole(token: str) -> bool:
    """One character with its joiners is one piece, also under codes that know no joiner."""
    return len(token.strip(JOINER)) == 1


class ExactBpe(Bpe):
    def _lines(self, codes: Path) -> list[str]:
        """As they are: a code may start with what would pass for a byte order mark."""
        return codes.read_text(encoding="utf-8").split("\n")

    def split(self, token: str) -> list[str]:
        return [token + " "] if is_whole(token) else super().split(token)
