"""From text to tokens and back. A token never holds white space."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import regex

UNSPACED = frozenset({"bo", "dz", "ja", "km", "lo", "my", "th", "yue", "zh"})
# Of the languages whose rules differ most from the defaults.
THREE_LETTERS = {
    "bod": "bo", "ces": "cs", "cmn": "zh", "deu": "de", "dzo": "dz", "eng": "en", "fra": "fr",
    "ita": "it", "jpn": "ja", "khm": "km", "kor": "ko", "lao": "lo", "mya": "my", "por": "pt",
    "ron": "ro", "rus": "ru", "spa": "es", "tha": "th", "zho": "zh",
}  # fmt: skip
SPACE = "▁"
UNKNOWN_WORD = "\u2047"  # in a source to translate, this word is the UNK id
CHARACTERS_PER_WORD = 2  # in a language written without spaces
# A run of letters or one punctuation mark, with the space before it. BPE finds the words;
# the cap keeps its cost, which grows with the square of a token's length, in bounds.
CHUNK = regex.compile(r" ?(?:\p{P}|[^ \p{P}]{1,24})")


def base_language(code: str) -> str:
    """`pt` for `pt-BR`, `PT_br` or `por`."""
    language = code.lower().replace("_", "-").partition("-")[0]
    return THREE_LETTERS.get(language, language)


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    lowercase: bool = False  # train, translate and score without case
    tokenised: bool = False  # the files are tokenised already: split at spaces, join with spaces


def count_words(line: str, language: str, options: TextOptions) -> float:
    if base_language(language) in UNSPACED and not options.tokenised:
        return len(line) / CHARACTERS_PER_WORD
    return len(line.split())


class Tokeniser:
    """Moses rules, or for a language written without spaces, chunks that join back exactly."""

    def __init__(self, language: str, options: TextOptions) -> None:
        self.language = base_language(language)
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
