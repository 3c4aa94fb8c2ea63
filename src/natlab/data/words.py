"""How many words a line has."""

from natlab.data.language_codes import UNSPACED, base_language
from natlab.data.options import TextOptions

CHARACTERS_PER_WORD = 2  # in a language written without spaces


def count_words(line: str, language: str, options: TextOptions) -> float:
    if base_language(language) in UNSPACED and not options.tokenised:
        return len(line) / CHARACTERS_PER_WORD
    return len(line.split())
