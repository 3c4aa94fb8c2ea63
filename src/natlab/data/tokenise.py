"""From text to tokens and back. A token never holds white space."""

import os
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any
from unicodedata import normalize

import regex

from natlab.data import exact
from natlab.data.classic import UNSPACED, classic_language
from natlab.data.language_codes import base_language, is_unspaced
from natlab.data.options import TextOptions
from natlab.data.vocabulary import UNKNOWN_WORD

SPACE = "▁"
# A run of letters or one punctuation mark, with the space before it. BPE finds the words;
# the cap keeps its cost, which grows with the square of a token's length, in bounds.
CHUNK = regex.compile(r" ?(?:\p{P}|[^ \p{P}]{1,24})")
WIDE_STOPS = "。\uff01\uff1f"
TWO_IS = frozenset({"az", "crh", "gag", "tr", "tt"})  # languages with a dotted and a dotless i
COMMA_BELOW = str.maketrans("şţŞŢ", "șțȘȚ")  # Romanian's letters, for those of older code pages


def _import_sacremoses() -> None:
    """Only once it is needed, as it is slow. It imports joblib, which sets an environment variable,
    and `natlab.load` must leave its caller's environment alone."""
    given = "KMP_INIT_AT_FORK" in os.environ
    import_module("sacremoses")
    if not given:
        os.environ.pop("KMP_INIT_AT_FORK", None)


class Tokeniser:
    """For text that is split at its spaces alone, as SentencePiece takes it."""

    def __init__(self, language: str, options: TextOptions) -> None:
        self.code, self.options = language, options

    @cached_property
    def language(self) -> str:
        return base_language(self.code)

    @cached_property
    def unspaced(self) -> bool:
        return is_unspaced(self.code) and not self.options.tokenised

    def lower(self, line: str) -> str:
        if self.language in TWO_IS:
            line = normalize("NFC", line).replace("\u0130", "i").replace("I", "\u0131")
        return line.lower()

    def respell(self, line: str) -> str:
        if self.options.comma_below and self.language == "ro":
            return normalize("NFC", line).translate(COMMA_BELOW)
        return line

    def normal(self, line: str) -> str:
        return self.respell(normalize("NFC", self.lower(line) if self.options.lowercase else line))

    def split(self, line: str) -> list[str]:
        return self.normal(line).split()

    def join(self, tokens: list[str]) -> str:
        return normalize("NFC", " ".join(tokens))

    def split_source(self, line: str) -> list[list[str]]:
        """The tokens before, between and after the unknown words that noise leaves in a source."""
        if UNKNOWN_WORD not in line:
            return [self.split(line)]
        word = UNKNOWN_WORD if self.unspaced else rf"(?<!\S){UNKNOWN_WORD}(?!\S)"
        return list(map(self.split, regex.split(word, line)))

    def join_parts(self, parts: list[list[str]]) -> str:
        """The translations of a long line's parts. Chinese and Japanese stops take no space."""
        texts = filter(None, map(self.join, parts))
        spaced = (
            t if t[-1] in WIDE_STOPS and not self.options.tokenised else f"{t} " for t in texts
        )
        return "".join(spaced).rstrip()


class ExactTokeniser(Tokeniser):
    def split(self, line: str) -> list[str]:
        return exact.split(self.normal(line))

    def join(self, tokens: list[str]) -> str:
        return normalize("NFC", exact.join(tokens))


class MosesTokeniser(Tokeniser):
    """Moses's rules, or chunks for a language written without spaces. Stored models depend on
    every detail, so this neither normalises nor knows any language's own lower case."""

    def __init__(self, language: str, options: TextOptions) -> None:
        super().__init__(language, options)
        self.language = classic_language(language)
        self.unspaced = self.language in UNSPACED and not options.tokenised

    @cached_property
    def _tokenise(self) -> Callable[[str], list[str]]:
        _import_sacremoses()
        from natlab.data.moses import Moses

        return Moses(self.language)

    @cached_property
    def _detokeniser(self) -> Any:
        _import_sacremoses()
        from sacremoses import MosesDetokenizer

        return MosesDetokenizer(self.language)

    def lower(self, line: str) -> str:
        return line.lower()

    def split(self, line: str) -> list[str]:
        line = self.respell(line)
        if self.options.tokenised:
            tokens = line.split()
        elif self.unspaced:
            tokens = [chunk.replace(" ", SPACE) for chunk in CHUNK.findall(" ".join(line.split()))]
        else:
            tokens = self._tokenise(line)
        # Moses reads case to tell a full stop from an abbreviation, so case goes last.
        return [token.lower() for token in tokens] if self.options.lowercase else tokens

    def join(self, tokens: list[str]) -> str:
        if self.options.tokenised:
            return " ".join(tokens)
        if self.unspaced:
            return "".join(tokens).replace(SPACE, " ").strip()
        return self._detokeniser.detokenize(tokens, unescape=False)

    def split_source(self, line: str) -> list[list[str]]:
        runs: list[list[str]] = [[]]
        for token in self.split(line):
            if token.lstrip(SPACE) == UNKNOWN_WORD:
                runs.append([])
            else:
                runs[-1].append(token)
        return runs

    def join_parts(self, parts: list[list[str]]) -> str:
        return self.join([token for part in parts for token in part])


def tokeniser_for(language: str, options: TextOptions) -> Tokeniser:
    if options.tokeniser == "moses":
        return MosesTokeniser(language, options)
    splits = options.tokeniser == "exact" and not options.tokenised
    return (ExactTokeniser if splits else Tokeniser)(language, options)
