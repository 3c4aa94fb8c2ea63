"""Measuring one translation. Each job saves statistics for every sentence."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from natlab.data.codec import Languages
from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.errors import UserError
from natlab.evaluation.measure import Measured, save_measures
from natlab.evaluation.own import OwnMetric
from natlab.stages.base import Incidental, Job, Output


@dataclass(frozen=True, kw_only=True)
class Measurement(Job):
    system: str
    test: str
    result: Output

    def save(self, found: Mapping[str, Measured]) -> None:
        save_measures(self.result, {(self.system, self.test, m): v for m, v in found.items()})


@dataclass(frozen=True, kw_only=True)
class Score(Measurement):
    """BLEU or chrF, for one system's translation of one test set."""

    metric: str
    languages: Languages
    sacrebleu: str  # its version, so that no table mixes two
    references: Path
    text: Path

    def run(self) -> None:
        from natlab.evaluation.surface import score_once

        lines, references = list(read_lines(self.text)), TextSet.load(self.references).references
        self.save({self.metric: score_once(self.metric, lines, references, self.languages)})


@dataclass(frozen=True, kw_only=True)
class OwnScore(Measurement):
    """A metric of the user's own, for one system's translation of one test set."""

    metric: str
    code: str  # the hash of its file and that file's helpers
    file: Incidental[Path]
    test_set: Path
    text: Path

    def run(self) -> None:
        metric = OwnMetric(self.file)
        if metric.code.identity != self.code:
            raise UserError(f"{self.file} has changed since the run began. Run it again.")
        self.save({self.metric: metric(list(read_lines(self.text)), TextSet.load(self.test_set))})


@dataclass(frozen=True, kw_only=True)
class Repetition(Measurement):
    """Repeated words and n-grams."""

    languages: Languages
    text: Path

    def run(self) -> None:
        from natlab.evaluation.repetition import repetition

        self.save(repetition(list(read_lines(self.text)), self.languages))


@dataclass(frozen=True, kw_only=True)
class Cter(Measurement):
    """CoGnition's compound translation error rate."""

    files: dict[str, Path]
    text: Path

    def run(self) -> None:
        from natlab.evaluation.cter import Compounds

        lines = list(read_lines(self.text))
        self.save(Compounds(**self.files, lines=len(lines)).error_rates(lines))
