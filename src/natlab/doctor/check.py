"""What a check is given, and what it finds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from natlab.engine.device import DTYPES, Runtime, open_runtime


class Status(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    FALLBACK = "FALLBACK"  # the result is right, but a fast route was given up
    FAILED = "FAILED"


class Finding(NamedTuple):
    status: Status
    text: str


def verdict(sound: bool, text: str) -> Finding:
    return Finding(Status.OK if sound else Status.FAILED, text)


@dataclass(frozen=True)
class Visit:
    runtime: Runtime
    folder: Path  # shared by all checks, and deleted after them
    tiny: bool

    @classmethod
    def open(cls, device: str, folder: Path, tiny: bool) -> "Visit":
        runtime = open_runtime(device)
        if runtime.graphs:  # a shape is captured at once, checked the next time, and then replayed
            runtime.graphs.patience = 1
        return cls(runtime, folder, tiny)

    @property
    def on_gpu(self) -> bool:
        return self.runtime.device.type == "cuda"

    def usual(self, training: bool) -> str:
        """What the precision `auto` comes to here."""
        dtype = self.runtime.dtype("auto", training)
        return next(name for name in DTYPES if DTYPES[name] == dtype)


class Check(NamedTuple):
    name: str
    run: Callable[[Visit], Iterator[Finding]]
