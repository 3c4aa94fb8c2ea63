"""What a study says about a pretrained model. This needs neither torch nor transformers."""

from dataclasses import dataclass, field

from natlab.errors import at_most


@dataclass(frozen=True, kw_only=True)
class Codes:
    """A multilingual model's own names for the two languages."""

    source: str | None = None
    target: str | None = None


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """How a model is told what to do. What is None follows from the study's languages."""

    prefix: str | None = None
    codes: Codes = field(default_factory=Codes)


@dataclass(frozen=True, kw_only=True)
class Decode:
    beam: int = 5
    length_penalty: float = 1.0

    def __post_init__(self) -> None:
        if self.beam < 1:
            raise ValueError("beam must be at least 1")
        at_most(self, beam=256)
