"""Timing systems, and comparing their speeds."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from natlab.data.sets import TextSet
from natlab.evaluation.measure import load_measures, lower_is_better, score_rows
from natlab.evaluation.speedup import NOISY, SAME, Speedup
from natlab.files import read_json, write_json
from natlab.stages import Settings
from natlab.stages.machine import running_on
from natlab.stages.translate import translator_for, with_tuning
from natlab.tables import COLUMNS, write_table

if TYPE_CHECKING:
    from natlab.engine.translate import Translator

TURN = 8  # sentences in a turn, when they go one at a time
# Go on until the interval is this narrow, or until both so many times `runs` and so many seconds.
STEADY, PATIENCE, SECONDS = 1.05, 5, 30
MODES = {"single": "", "batched": "throughput_"}  # and how the names of their columns begin


def measure(
    settings: Settings,
    model: Path,
    tuning: list[Path],
    anchor: list[Path],  # the model that it takes turns with, unless it is that one
    anchor_tuning: list[Path],
    shortlist: list[Path],
    test: Path,
    result: Path,
    machine: Settings,
) -> None:
    machine = machine | {"batch_size": settings["batch_size"], "alone": 1}
    lines = TextSet.load(test).sources or []
    count = min(settings["sentences"] or len(lines), len(lines))
    lines = [lines[index * len(lines) // count] for index in range(count)]
    with running_on(machine) as runtime:
        import torch

        from natlab.engine.device import precision_of

        torch.set_num_threads(min(settings["threads"], torch.get_num_threads()))
        sides = [(model, with_tuning(settings, tuning))]
        sides += [(other, with_tuning(settings["anchor"], anchor_tuning)) for other in anchor]
        translators = [
            translator_for(folder, search, machine, runtime, shortlist).text_only()
            for folder, search in sides
        ]
        lines.sort(key=lambda line: len(translators[-1].codec.encode(line)))
        searcher, seconds, routes = translators[0].searcher, {}, []
        for mode, size in zip(MODES, (1, settings["batch_size"]), strict=True):
            seconds[mode] = _rounds(translators, lines, size, settings["runs"])
            routes.append(searcher.route.name)
        method = {
            "batch_size": searcher.batch_size,  # less than was asked, if memory ran out
            "sentences": count,
            "runs": settings["runs"],
            "device": runtime.describe(),
            "precision": precision_of(searcher.model),
            "route": "; in batches ".join(dict.fromkeys(routes)),
        }
    write_json(result, seconds | {"method": method})


def _rounds(
    translators: "list[Translator]", lines: list[str], batch_size: int, runs: int
) -> list[list[float]]:
    """Each translator's seconds in each round."""
    from natlab.engine.timing import rounds_in_turn

    sides, turn = [], max(batch_size, TURN)
    for translator in translators:
        translator.searcher.batch_size = batch_size
        parts = [translator.parts(translator.codec.encode(line)) for line in lines]
        turns = (parts[start : start + turn] for start in range(0, len(parts), turn))
        sides.append((translator.searcher, [[p for line in t for p in line] for t in turns]))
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


def compare(settings: Settings, timings: list[Path], results: list[Path], table: Path) -> None:
    timed = dict(zip(map(tuple, settings["timed"]), map(read_json, timings), strict=True))
    scores: dict[tuple[str, str], list[float]] = {}
    for system, test, metric, value, _ in score_rows(load_measures(results)):
        if metric == settings["metric"]:
            pair = settings["twins"].get(system, system), test
            scores.setdefault(pair, []).append(-value if lower_is_better(metric) else value)
    quality = {pair: fmean(values) for pair, values in scores.items()}

    rows = []
    for (system, test), timing in timed.items():
        rivals = {
            other: timed[other, test]
            for other in settings["autoregressive"]
            if {(system, test), (other, test)} <= quality.keys() & timed.keys()
            and quality[other, test] >= quality[system, test]
        }
        row = {"system": system, "test": test, **timing["method"], **dict(_rates(timing))}
        row |= _ratios(timing, rivals, settings["against_baseline"])
        rows.append([row.get(column) for part in COLUMNS["speed"] for column in part])
    write_table(table, rows)


def _rates(timing: Settings) -> Iterator[tuple[str, float]]:
    count = timing["method"]["sentences"]
    latencies = [1000 * seconds / count for seconds in timing["single"][0]]
    rates = [count / seconds for seconds in timing["batched"][0]]
    yield from [("latency_ms", fmean(latencies)), ("latency_sd", stdev(latencies))]
    yield from [("sentences_per_second", fmean(rates)), ("throughput_sd", stdev(rates))]


def _ratios(timing: Settings, rivals: dict[str, Settings], baseline: bool) -> dict[str, Any]:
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
