"""Metrics that take every system in one job, so that a model loads once and equal sentences are
judged once."""

import logging
from dataclasses import dataclass
from pathlib import Path

from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.evaluation.gemba import GembaOptions, gemba_scores
from natlab.evaluation.judging import SegmentScorer, judge_all
from natlab.evaluation.measure import save_measures
from natlab.evaluation.neural import NeuralOptions, neural_scores
from natlab.stages.base import Incidental, Job, OfSystem, Output
from natlab.stages.gpus import claim_cards


@dataclass(frozen=True, kw_only=True)
class Judge(Job):
    gathers = True
    texts: list[OfSystem]
    tests: dict[str, Path]  # clean even for a noisy test: that is the meaning to be kept
    cache: Incidental[Path]
    result: Output

    def save_scores(self, judge: SegmentScorer, use_reference: bool = True) -> None:
        loaded = {name: TextSet.load(folder) for name, folder in self.tests.items()}
        outputs = [(loaded[test], list(read_lines(text))) for _, test, text in self.texts]
        keys = [(system, test, self.rule) for system, test, _ in self.texts]
        found = dict(zip(keys, judge_all(outputs, judge, use_reference), strict=True))
        for (system, test, metric), measured in found.items():
            if missing := (~measured.present).sum():
                logging.warning(f"{metric} has no score for {missing} lines of {system} on {test}.")
        save_measures(self.result, found)


@dataclass(frozen=True, kw_only=True)
class Neural(Judge):
    model: str | dict[str, Path] | None  # a name on the hub, or a folder's files
    options: Incidental[NeuralOptions]

    def run(self) -> None:
        how = self.options, self.cache, self.place.device
        with claim_cards(self.place):
            self.save_scores(lambda s: neural_scores(self.rule, s, *how))  # type: ignore[arg-type]


class Comet(Neural):
    """Score every translation with COMET."""


class Bleurt(Neural):
    """Score every translation with BLEURT."""


@dataclass(frozen=True, kw_only=True)
class Gemba(Judge):
    """Ask a language model to judge every translation that it has not judged before."""

    question: GembaOptions  # the options that bear on a score
    server: str = ""  # a hash of its address, if that comes from the environment
    options: Incidental[GembaOptions]
    source: str
    target: str

    def run(self) -> None:
        how = self.source, self.target, self.options, self.cache
        self.save_scores(lambda s: gemba_scores(s, *how), self.options.use_reference)
