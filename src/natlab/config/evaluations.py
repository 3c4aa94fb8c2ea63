"""The settings of a study's evaluations, as users write them."""

import copy
from dataclasses import dataclass, field
from typing import Any

from natlab.data.corruption import Kind
from natlab.errors import at_most, between, not_negative, suggest
from natlab.evaluation.mqm import MqmWeights
from natlab.settings import Key, SettingError

VALID = "valid"  # the validation set, where a sweep asks for it as a test


def known(name: str, names: Any, what: str, key: Key) -> str:
    if name not in names:
        raise SettingError(key, f"there is no {what} '{name}'. {suggest(name, names)}")
    return name


@dataclass(frozen=True, kw_only=True)
class NoiseEntry:
    tests: list[str] = field(default_factory=list)  # none is the first that has a source
    kinds: list[Kind] = field(default_factory=lambda: ["delete", "replace", "swap"])
    rate: float = 0.1

    def __post_init__(self) -> None:
        between(self, rate=(0, 1))


@dataclass(frozen=True, kw_only=True)
class SpeedEntry:
    test: str | None = None  # the first that has a source
    sentences: int = 0  # evenly spaced; 0 is the whole test set
    runs: int = 5
    batch_size: int = 128

    def __post_init__(self) -> None:
        for name, least in [("sentences", 0), ("runs", 2), ("batch_size", 1)]:
            if getattr(self, name) < least:
                raise ValueError(f"{name} must be at least {least}")
        at_most(self, runs=1000)


@dataclass(frozen=True, kw_only=True)
class MqmEntry:
    test: str | None = None  # the first that has a source
    systems: list[str] = field(default_factory=list)  # for the sheet; none is all
    sample: int = 100  # sentences in the sheet; 0 writes none
    annotations: list[str] = field(default_factory=list)
    weights: MqmWeights = field(default_factory=MqmWeights)

    def __post_init__(self) -> None:
        not_negative(self, "sample")


@dataclass(frozen=True, kw_only=True)
class CterEntry:
    compounds: str
    lexicon: str
    classes: str


@dataclass(frozen=True, kw_only=True)
class SweepEntry:
    system: str
    vary: str  # such as decode.beam or options.k
    values: list[int | float | str | bool]
    test: str = VALID

    def __post_init__(self) -> None:
        section, _, option = self.vary.partition(".")
        if section not in ("decode", "options", "model", "training") or not option:
            raise ValueError(
                "vary must be a key of decode, options, model or training: decode.beam"
            )
        if not self.values or len(set(map(str, self.values))) < len(self.values):
            raise ValueError("values must list each value once")

    def point(self, system: dict[str, Any], value: Any) -> dict[str, Any]:
        """The entry of the swept system, with one value in place."""
        section, _, option = self.vary.partition(".")
        entry = copy.deepcopy(system)
        tune = {k: v for k, v in (entry.get("tune") or {}).items() if k != self.vary}
        entry |= {"tune": tune}
        if section == "decode":
            tune = {k: v for k, v in tune.items() if k != option and "." not in k}
            entry = {"weights_from": self.system, "decode": entry.get("decode"), "tune": tune}
        return entry | {section: (entry.get(section) or {}) | {option: value}}
