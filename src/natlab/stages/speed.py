"""Timing systems, and comparing their speeds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from natlab.data.sets import TextSet
from natlab.evaluation.measure import load_measures, lower_is_better
from natlab.evaluation.speedup import NOISY, SAME, Speedup
from natlab.files import read_json, write_json
from natlab.stages.analyse import over_seeds, values_of
from natlab.stages.base import Job, OfSystem, Output
from natlab.stages.runtime import running_on
from natlab.stages.translate import Decoding
from natlab.tables import COLUMNS, write_table

if TYPE_CHECKING:
    from natlab.engine.translator import Translator

TURN = 8  # sentences in a turn, when they go one at a time
# Go on until the interval is this narrow, or until both so many times `runs` and so many seconds.
STEADY, PATIENCE, SECONDS = 1.05, 5, 30
MODES = {"single": "", "batched": "throughput_"}  # and how the names of their columns begin
Timing = dict[str, Any]  # a speed.json


@dataclass(frozen=True, kw_only=True)
class Speed(Job):
    """Time one system, in turn with the baseline. Off a cluster it takes every core and card."""

    search: Decoding
    anchor: Decoding | None  # what it takes turns with, unless it is that one
    test: Path
    sentences: int
    runs: int
    batch_size: int
    threads: int
    gpu: bool  # these two reach it as its `place`; a change in them times it again
    capture: bool
    result: Output

    def run(self) -> None:
        place = replace(self.place, batch_size=self.batch_size)
        lines = TextSet.load(self.test).sources or []
        count = min(self.sentences or len(lines), len(lines))
        lines = [lines[index * len(lines) // count] for index in range(count)]
        with running_on(place, alone=True) as runtime:
            import torch

            torch.set_num_threads(min(self.threads, torch.get_num_threads()))
            sides = filter(None, [self.search, self.anchor])
            translators = [side.open(place, runtime).text_only() for side in sides]
            lines.sort(key=lambda line: sum(map(len, translators[-1].sources(line))))
            own, seconds, routes = translators[0], {}, []
            for mode, size in zip(MODES, (1, self.batch_size), strict=True):
                seconds[mode] = _rounds(translators, lines, size, self.runs)
                routes.append(own.route())
            method = {
                "batch_size": own.batch_size,  # less than was asked, if memory ran out
                "sentences": count,
                "runs": self.runs,
                "device": runtime.describe(),
                "precision": own.precision(),
                "route": "; in batches ".join(dict.fromkeys(routes)),
            }
        write_json(self.result, seconds | {"method": method})


def _rounds(
    translators: "list[Translator]", lines: list[str], batch_size: int, runs: int
) -> list[list[float]]:
    """Each translator's seconds in each round."""
    from natlab.engine.timing import rounds_in_turn

    sides, turn = [], max(batch_size, TURN)
    for translator in translators:
        translator.batch_size = batch_size
        parts = list(map(translator.sources, lines))
        turns = (parts[start : start + turn] for start in range(0, len(parts), turn))
        sides.append((translator, [[p for line in t for p in line] for t in turns]))
    seconds: list[list[float]] = [[] for _ in sides]
    for done, latest in enumerate(rounds_in_turn(sides), 1):
        for side, took in zip(seconds, latest, strict=True):
            side.append(took)
        tired = done >= PATIENCE * runs and sum(map(sum, seconds)) >= SECONDS
        if done >= runs and (tired or _speedup(seconds).margin <= STEADY):
            break
    return seconds


def _speedup(seconds: list[list[float]]) -> Speedup:
    return Speedup.of(*seconds) if len(seconds) > 1 else SAME


@dataclass(frozen=True, kw_only=True)
class SpeedTable(Job):
    """Gather the timings, with speed-ups over the baseline and over the fastest AT as good."""

    gathers = True
    timings: list[OfSystem]
    results: list[Path]
    against_baseline: bool
    autoregressive: list[tuple[str, str]]  # each AT that is to be timed, with the test set
    metric: str
    twins: dict[str, str]
    table: Output

    def run(self) -> None:
        timed = {(system, test): read_json(file) for system, test, file in self.timings}
        quality, rows = self._quality(), []
        for (system, test), timing in timed.items():
            others = [other for other, on in self.autoregressive if on == test]
            # While any is missing, the fastest is not known.
            known = all(
                (name, test) in quality and (name, test) in timed for name in [system, *others]
            )
            rivals = {
                other: timed[other, test]
                for other in others
                if known and quality[other, test] >= quality[system, test]
            }
            row = {"system": system, "test": test, **timing["method"], **dict(_rates(timing))}
            row |= _ratios(timing, rivals, self.against_baseline)
            rows.append([row.get(column) for part in COLUMNS["speed"] for column in part])
        write_table(self.table, rows)

    def _quality(self) -> dict[tuple[str, str], float]:
        """Higher is better."""
        measures = load_measures(self.results)
        sign, scores = -1 if lower_is_better(self.metric, measures) else 1, values_of(measures)
        return {
            (system, test): sign * fmean(values)
            for (system, test, metric), values in over_seeds(scores, self.twins).items()
            if metric == self.metric
        }


def _rates(timing: Timing) -> Iterator[tuple[str, float]]:
    count = timing["method"]["sentences"]
    latencies = [1000 * seconds / count for seconds in timing["single"][0]]
    rates = [count / seconds for seconds in timing["batched"][0]]
    yield from [("latency_ms", fmean(latencies)), ("latency_sd", stdev(latencies))]
    yield from [("sentences_per_second", fmean(rates)), ("throughput_sd", stdev(rates))]


def _ratios(timing: Timing, rivals: dict[str, Timing], baseline: bool) -> dict[str, Any]:
    """Over the baseline, and over the fastest of the ATs that are at least as good."""
    found: dict[str, Speedup] = {}
    row: dict[str, Any] = {}
    for mode, prefix in MODES.items():
        ours = _speedup(timing[mode])
        if baseline:
            found[f"{prefix}speedup"] = ours
        if rivals:
            theirs, rival = max((_speedup(other[mode]), name) for name, other in rivals.items())
            found[f"{prefix}fair_speedup"] = SAME if rivals[rival] is timing else ours.over(theirs)
            row[f"{prefix}rival"] = rival
    for name, speedup in found.items():
        row[name], (row[f"{name}_low"], row[f"{name}_high"]) = speedup.value, speedup.bounds
    return row | {"noisy": " ".join(name for name, s in found.items() if s.margin > NOISY)}
