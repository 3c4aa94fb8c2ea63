"""Timings as lines of a table. All figures are rates, so a ratio is ours over theirs."""

from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.counts import Estimate
from benchmarks.job import Timing
from benchmarks.rows import H100_TARGETS, Row
from natlab.files import write_lines

type Line = dict[str, Any]


def spread(values: list[float]) -> float:
    return (max(values) - min(values)) / median(values)


def comparison(row: Row, device: str, ours: Timing, *tried: Timing) -> Line:
    rate, theirs, ratios = ours.rate(row.unit), row.quoted, [1 / s for s in ours.seconds]
    if tried:
        best = max(tried, key=lambda timing: timing.rate(row.unit))
        assert (best.sentences, best.tokens) == (ours.sentences, ours.tokens)
        theirs = best.rate(row.unit)
        ratios = [slow / fast for slow, fast in zip(best.seconds, ours.seconds, strict=True)]
    return {
        "work": row.name,
        "device": device,
        "peer": row.peer,
        "ours": rate,
        "theirs": theirs,
        "ratio": theirs and rate / theirs,
        "spread": theirs and spread(ratios),
        "target": row.target,
    } | ({} if device == "cpu" else {"h100_target": H100_TARGETS.get(row.name)})


def estimate(work: str, estimate: Estimate) -> Line:
    parts = {name: count * estimate.scale for name, count in estimate.count().most_common()}
    return {
        "work": work,
        "estimate": sum(parts.values()),
        "unit": estimate.unit,
        "at_most": estimate.target,
        "largest_parts": ", ".join(f"{name} {parts[name]:.3g}" for name in list(parts)[:5]),
    }


def details(work: str, device: str, unit: str, timing: Timing) -> Line:
    return {
        "work": work,
        "device": device,
        "tool": timing.tool,
        "precision": timing.precision,
        "rate": timing.rate(unit),
        "unit": unit,
        "spread": spread(timing.seconds),
        "repeats": len(timing.seconds),
        "sentences": timing.sentences,
        "tokens": timing.tokens,
        "pass_s": median(timing.seconds),
        "setup_s": timing.setup,
        "warm_up_s": timing.warm_up,
    }


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.{3 if value < 100 else 0}f}"
    return "" if value is None else str(value)


def _text(lines: list[Line]) -> list[str]:
    return ["\t".join(lines[0]), *("\t".join(map(_cell, line.values())) for line in lines)]


def show_last(lines: list[Line]) -> None:
    print(*_text(lines)[0 if len(lines) == 1 else -1 :], sep="\n", flush=True)


def write(path: Path, lines: list[Line]) -> None:
    write_lines(path, _text(lines))
