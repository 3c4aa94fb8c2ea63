"""Metrics that take every system in one job, so that a model loads once and equal sentences are
judged once."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.errors import UserError
from natlab.evaluation.cache import Segment
from natlab.evaluation.gemba import GembaOptions, gemba_scores
from natlab.evaluation.measure import Key, Measured, save_measures
from natlab.evaluation.neural import NeuralOptions, neural_scores
from natlab.stages.base import Incidental, Job, OfSystem, Output
from natlab.stages.gpus import claim_cards


def _segments(text: Path, test: TextSet) -> Iterator[Segment]:
    lines = list(read_lines(text))
    if len(lines) != len(test):
        raise UserError(f"{text} has {len(lines):,} translations for {len(test):,} sentences.")
    for index, line in enumerate(lines):
        reference = test.references[0][index] if test.references else None
        yield Segment(test.sources[index] if test.sources else None, reference, line)


@dataclass(frozen=True, kw_only=True)
class Judge(Job):
    gathers = True
    texts: list[OfSystem]
    tests: dict[str, Path]  # clean even for a noisy test: that is the meaning to be kept
    cache: Incidental[Path]
    result: Output

    def judge_all(self, judge: Callable[[list[Segment]], tuple[list, str]]) -> dict[Key, Measured]:
        loaded = {name: TextSet.load(folder) for name, folder in self.tests.items()}
        groups = [list(_segments(text, loaded[test])) for _, test, text in self.texts]
        scores, signature = judge([segment for group in groups for segment in group])
        metric, remaining, measures = self.rule, iter(scores), {}
        for (system, test, _), group in zip(self.texts, groups, strict=True):
            mine = [next(remaining) for _ in group]
            if missing := mine.count(None):
                logging.warning(f"{metric} has no score for {missing} lines of {system} on {test}.")
            measures[system, test, metric] = Measured.of("mean", mine, signature)
        if scores and all(found is None for found in scores):
            raise UserError(
                f"No answer of the judge held a score ({signature}). Try another model."
            )
        return measures


@dataclass(frozen=True, kw_only=True)
class Neural(Judge):
    model: str | dict[str, Path] | None  # a name on the hub, or a folder's files
    options: Incidental[NeuralOptions]

    def run(self) -> None:
        how = self.options, self.cache, self.place.device
        with claim_cards(self.place):
            found = self.judge_all(lambda s: neural_scores(self.rule, s, *how))  # type: ignore[arg-type]
        save_measures(self.result, found)


class Comet(Neural):
    """Score every translation with COMET."""


class Bleurt(Neural):
    """Score every translation with BLEURT."""


@dataclass(frozen=True, kw_only=True)
class Gemba(Judge):
    """Ask a language model to judge every translation that it has not judged before."""

    options: GembaOptions
    source: str
    target: str

    def run(self) -> None:
        how = self.source, self.target, self.options, self.cache
        found = self.judge_all(lambda segments: gemba_scores(segments, *how))
        for key, judged in found.items():
            missing = (~judged.present).sum()
            found[key] = replace(judged, signature=f"{judged.signature}|missing:{missing}")
        save_measures(self.result, found)
