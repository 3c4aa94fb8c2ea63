"""From 12 systems' text to p-values for BLEU and chrF, on one core and with cold caches."""

import math
import random
import sys
import time

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from benchmarks.job import Timing
from benchmarks.process import call, one_core
from natlab.data.codec import Languages
from natlab.evaluation.significance import RESAMPLES, Bootstrap
from natlab.evaluation.surface import Scorer

SYSTEMS = 12


def ours(systems: list[list[str]], references: list[str]) -> list[float]:
    bootstrap, languages, scores = Bootstrap(0), Languages(source="de", target="en"), []
    for metric in ("bleu", "chrf"):
        measured = list(map(Scorer(metric, [references], languages), systems))
        for system in measured[1:]:
            bootstrap.compare(system, measured[0])
        scores += [system.over() for system in measured]
    return scores


def theirs(systems: list[list[str]], references: list[str]) -> list[float]:
    named = [(str(index), lines) for index, lines in enumerate(systems)]
    metrics = {"bleu": BLEU(references=[references]), "chrf": CHRF(references=[references])}
    _, results = PairedTest(named, metrics, None, test_type="bs", n_samples=RESAMPLES)()
    return [result.score for name in results if name != "System" for result in results[name]]


def timed(tool: str, systems: list[list[str]], references: list[str]) -> tuple[float, list[float]]:
    began = time.perf_counter()
    scores = (ours if tool == "natlab" else theirs)(systems, references)
    return time.perf_counter() - began, scores


def _systems(references: list[str]) -> list[list[str]]:
    """The references with more and more of their words replaced."""
    rng, words = random.Random(0), " ".join(references).split()
    return [
        [
            " ".join(rng.choice(words) if rng.random() < rate else word for word in line.split())
            for line in references
        ]
        for rate in (0.3 + index / 100 for index in range(SYSTEMS))
    ]


def measure(references: list[str], repeats: int, alone: bool) -> list[Timing]:
    systems, scores = _systems(references), {}
    seconds: dict[str, list[float]] = {"natlab": []} | ({} if alone else {"sacreBLEU": []})
    with one_core():
        for tool in [*seconds] * repeats:
            took, scores[tool] = call(sys.executable, "bootstrap.timed", tool, systems, references)
            seconds[tool].append(took)
    assert all(math.isclose(row[0], row[-1]) for row in zip(*scores.values(), strict=True))
    lines = [line for system in systems for line in system]
    counts = {"sentences": len(lines), "tokens": sum(len(line.split()) for line in lines)}
    return [Timing(tool=tool, seconds=seconds[tool], **counts) for tool in seconds]
