"""How the `classic` filters and the `moses` tokeniser read a language's code and count words.

Stored models and their corpora rest on exactly this, so nothing here may change. Everything else
asks language_codes.py and words.py.
"""

from functools import cache

from natlab.data.language_codes import base_language
from natlab.data.options import TextOptions

UNSPACED = frozenset({"bo", "dz", "ja", "km", "lo", "my", "th", "yue", "zh"})
_RESOLVED = "bod ces cmn deu dzo eng fra ita jpn khm kor lao mya por ron rus spa tha zho"


@cache
def classic_language(code: str) -> str:
    first = code.lower().replace("_", "-").partition("-")[0]
    return base_language(first) if first in _RESOLVED.split() else first


def classic_words(line: str, language: str, options: TextOptions) -> float:
    unspaced = classic_language(language) in UNSPACED and not options.tokenised
    return len(line) / 2 if unspaced else len(line.split())
