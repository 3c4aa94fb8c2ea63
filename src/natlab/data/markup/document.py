"""What every marked-up file is read into."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Role = Literal["src", "ref", "hyp"]


class Version(NamedTuple):
    role: Role
    name: str = ""  # of the translator or the system


@dataclass
class Document:
    """A document, or a stretch of one. A version that lacks a sentence ends there, in None."""

    id: str
    line: int
    texts: dict[Version, list[str | None]]
    languages: dict[Role, str] = field(default_factory=dict)
