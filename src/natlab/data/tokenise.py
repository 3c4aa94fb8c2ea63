"""From text to tokens and back. A token never holds white space."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import regex

from natlab.data.classic import UNSPACED, classic_language
from natlab.data.classic import classic_words as count_words  # noqa: F401
from natlab.data.language_codes import base_language as base_language
from natlab.data.options import TextOptions

SPACE = "▁"
UNKNOWN_WORD = "\u2047"  # in a source to translate, this word is the UNK id
# A run of letters or one punctuation mark, with the space before it. BPE finds the words;
# the cap keeps its cost, which grows with the square of a token's length, in bounds.
CHUNK = regex.compile(r" ?(?:\p{P}|[^ \p{P}]{1,24})")


class Tokeniser:
    """Moses rules, or for a language written without spaces, chunks that join back exactly."""

    def __init__(self, language: str, options: TextOptions) -> None:
        self.language = classic_language(language)
        self.options = options

    @cached_property
    def _tokenise(self) -> Callable[[str], list[str]]:
        from natlab.data.moses import Moses  # sacremoses is slow to import, and not always needed

        return Moses(self.language)

    @cached_property
    def _detokeniser(self) -> Any:
        from sacremoses import MosesDetokenizer

        return MosesDetokenizer(self.language)

    def split(self, line: str) -> list[str]:
        if self.options.tokenised:
            tokens = line.split()
        elif self.language in UNSPACED:
            tokens = [chunk.replace(" ", SPACE) for chunk in CHUNK.findall(" ".join(line.split()))]
        else:
            tokens = self._tokenise(line)
        # Moses reads case to tell a full stop from an abbreviation, so case goes last.
        return [token.lower() for token in tokens] if self.options.lowercase else tokens

    def join(self, tokens: list[str]) -> str:
        if self.options.tokenised:
            return " ".join(tokens)
        if self.language in UNSPACED:
            return "".join(tokens).replace(SPACE, " ").strip()
        return self._detokeniser.detokenize(tokens, unescape=False)
