"""A study's `text` settings."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    tokeniser: Literal["exact", "moses", "sentencepiece"] = "moses"
    lowercase: bool = False  # train, translate and score without case
    tokenised: bool = False  # the files are tokenised already: split at spaces, join with spaces
    comma_below: bool = False  # read Romanian's ş and ţ as ș and ț
