"""How the `classic` filters and the `moses` tokeniser read a language's code and count words.

Stored models and their corpora rest on exactly this, so nothing here may change. Everything else
asks language_codes.py and words.py.
"""

from functools import cache

from natlab.data.options import TextOptions

UNSPACED = frozenset({"bo", "dz", "ja", "km", "lo", "my", "th", "yue", "zh"})
_SHORTENED = {
    "bod": "bo", "ces": "cs", "cmn": "zh", "deu": "de", "dzo": "dz", "eng": "en", "fra": "fr",
    "ita": "it", "jpn": "ja", "khm": "km", "kor": "ko", "lao": "lo", "mya": "my", "por": "pt",
    "ron": "ro", "rus": "ru", "spa": "es", "tha": "th", "zho": "zh",
}  # fmt: skip


@cache
def classic_language(code: str) -> str:
    first = code.lower().replace("_", "-").partition("-")[0]
    return _SHORTENED.get(first, first)


def classic_words(line: str, language: str, options: TextOptions) -> float:
    unspaced = classic_language(language) in UNSPACED and not options.tokenised
    return len(line) / 2 if unspaced else len(line.split())
