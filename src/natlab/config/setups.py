"""A system of a study, with every default filled in."""

from dataclasses import dataclass, field
from typing import Any

from natlab.config.pretrained import Pretrained
from natlab.config.schema import OutputEntry, Settings
from natlab.engine.options import TrainingOptions
from natlab.parts.options import ModelOptions


@dataclass(frozen=True, kw_only=True)
class TrainingSetup:
    """How a system is trained."""

    method: str  # a built-in name, or a user's file
    code: str | None  # the hash of that file and its helpers
    model: ModelOptions
    training: TrainingOptions
    options: Any
    corpus: str
    teacher: str | None
    parents: dict[str, str]
    seed: int


@dataclass(frozen=True, kw_only=True)
class AssemblySetup:
    """How a system with no training of its own is put together."""

    method: str
    code: str | None
    options: Any
    parents: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class System:
    method: str | None = None  # None for someone else's outputs
    training: TrainingSetup | None = None
    assembly: AssemblySetup | None = None
    autoregressive: bool = False
    gpus: int = 1
    repeats: str | None = None  # the listed system that this one is, with another seed
    trained: str | None = None
    pretrained: Pretrained | None = None
    weights_from: str | None = None
    outputs: dict[str, OutputEntry] = field(default_factory=dict)
    decode: Settings = field(default_factory=dict)  # every option, defaults included
    tune: dict[str, list[Any]] = field(default_factory=dict)
    trials: dict[str, Settings] = field(default_factory=dict)  # each one's values, by its name
    follows: str | None = None  # the system whose winning values it is trained with
