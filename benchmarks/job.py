"""What one tool is asked to do, and how long it took. Every tool is timed by the same loop."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any

type Pair = tuple[list[int], list[int]]  # word ids, without BOS and EOS
type Pass = Callable[[], int]  # does all the work once, waits for the device, and counts its tokens


@dataclass(frozen=True, kw_only=True)
class Machine:
    device: str  # cpu or cuda
    threads: int


@dataclass(frozen=True, kw_only=True)
class Job:
    method: str
    shape: dict[str, Any]  # a study's `model` settings
    vocabulary: int
    precision: str
    decode: dict[str, Any] | None  # a study's `decode` settings; None is training
    batches: list[list[Pair]]
    repeats: int
    eager: bool = False  # natlab in plain PyTorch
    machine: Machine

    @property
    def sentences(self) -> int:
        return sum(map(len, self.batches))

    @property
    def tokens(self) -> int:
        """Target words, and one EOS a sentence. Never padding."""
        return sum(len(target) + 1 for batch in self.batches for _, target in batch)


@dataclass(frozen=True, kw_only=True)
class Timing:
    tool: str
    precision: str = ""
    sentences: int  # in one pass
    tokens: int  # likewise
    seconds: list[float]  # of each timed pass
    setup: float = 0.0  # building the model
    warm_up: float = 0.0  # the untimed passes, with all compiling and graph capture

    def rate(self, unit: str) -> float:
        return (self.tokens if unit == "tokens/s" else self.sentences) / median(self.seconds)


# A tool's timed passes. It pauses before each, giving None, and gives its timing after the last.
type Turns = Iterator[Timing | None]


def in_turn(tools: list[Turns]) -> list[Timing]:
    """One pass of each tool, then the next: a shared machine's speed changes within seconds."""
    *_, last = zip(*tools, strict=True)
    return list(last)


def time_job(tool: str, build: Callable[[Job], tuple[Pass, str]], job: Job) -> Turns:
    """`build` gives a pass, and the precision that it runs in."""
    began = time.perf_counter()
    run, precision = build(job)
    setup = time.perf_counter() - began
    warm_up = 1 if job.machine.device == "cpu" else 2  # one pass captures, the next checks
    seconds = []
    for number in range(warm_up + job.repeats):
        if number >= warm_up:
            yield None
        began = time.perf_counter()
        tokens = run()
        seconds.append(time.perf_counter() - began)
    yield Timing(
        tool=tool,
        precision=precision,
        sentences=job.sentences,
        tokens=tokens,
        seconds=seconds[warm_up:],
        setup=setup,
        warm_up=sum(seconds[:warm_up]),
    )
