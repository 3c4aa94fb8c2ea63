"""A line's words, whatever its script. The text decides, and not a language's code."""

import unicodedata

import regex

_DENSE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Yi}\u30fc"  # a syllable or more to a character
_SPELT = r"\p{Line_Break=Complex_Context}\p{Tibetan}"  # Thai, Lao, Khmer, Burmese and their like
DENSE_A_WORD, SPELT_A_WORD = 2, 5  # characters

_dense, _spelt = regex.compile(f"[{_DENSE}]").findall, regex.compile(f"[{_SPELT}]").findall
_unspaced = regex.compile(f"[{_DENSE}{_SPELT}]").search
_SPACED_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_DENSE}{_SPELT}]]+"
_spaced_words = regex.compile(_SPACED_WORD, regex.V1).findall
_units = regex.compile(rf"{_SPACED_WORD}|[\p{{L}}\p{{N}}]\p{{M}}*", regex.V1).findall


def count_words(line: str) -> float:
    """Where a script has no spaces, this is an estimate from the number of characters."""
    spaced = len(line.split())
    if line.isascii() or not _unspaced(line):
        return spaced
    estimate = len(_dense(line)) / DENSE_A_WORD + len(_spelt(line)) / SPELT_A_WORD
    return max(spaced, estimate + len(_spaced_words(line)))


def units(line: str) -> list[str]:
    """Its words in lower case, without punctuation. In a script without spaces, each letter with
    its marks is one."""
    return _units(unicodedata.normalize("NFC", line.lower()))


def unspaced_share(text: str) -> float:
    """The share of its words that are in a script without spaces."""
    spaced = len(_spaced_words(text))
    unspaced = len(_dense(text)) / DENSE_A_WORD + len(_spelt(text)) / SPELT_A_WORD
    return unspaced / (unspaced + spaced) if unspaced else 0.0
