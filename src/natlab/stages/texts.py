"""The study's tables that look into the texts: repetition, lengths and faults."""

from dataclasses import dataclass
from pathlib import Path

from natlab.data.codec import Languages
from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.data.shards import Corpus
from natlab.data.words import count_words
from natlab.evaluation.health import OutputCheck, check_together
from natlab.evaluation.lengths import LengthOptions, buckets
from natlab.evaluation.measure import load_measures
from natlab.stages.analyse import Analysis, load_values
from natlab.stages.base import Job, OfSystem, Output
from natlab.tables import write_table

Tests = list[tuple[str, Path]]


@dataclass(frozen=True, kw_only=True)
class RepetitionTable(Analysis):
    """Set each system's repetition beside the reference's own."""

    tests: Tests
    languages: Languages

    def run(self) -> None:
        from natlab.evaluation.repetition import repetition

        human = {
            (name, metric): found.over()
            for name, folder in self.tests
            for reference in TextSet.load(folder).references[:1]
            for metric, found in repetition(reference, self.languages).items()
        }
        values = load_values(self.results).items()
        write_table(self.table, ([*key, value, human.get(key[1:])] for key, value in values))


@dataclass(frozen=True, kw_only=True)
class Lengths(Analysis):
    """Every metric by source and by reference length."""

    tests: Tests
    systems: list[str]
    lengths: LengthOptions

    def run(self) -> None:
        measures, rows = load_measures(self.results), []
        for name, folder in self.tests:
            text = TextSet.load(folder)
            mine = {k: m for k, m in measures.items() if k[1] == name and k[0] in self.systems}
            sides = {"source": text.sources, "reference": next(iter(text.references), None)}
            for by, lines in sides.items():
                words = list(map(count_words, lines or []))
                for bucket, inside in buckets(words, self.lengths):
                    for key, found in mine.items():
                        if len(found.statistics) == len(words):
                            count = int((inside & found.present).sum())
                            rows.append([*key, by, bucket, count, found.over(inside)])
        write_table(self.table, rows)


@dataclass(frozen=True, kw_only=True)
class LengthDistribution(Job):
    """Each training corpus's lengths, in pieces, without BOS and EOS."""

    gathers = True
    corpora: list[tuple[str, list[Path]]]
    table: Output

    def run(self) -> None:
        rows = []
        for name, ids in self.corpora:
            corpus = Corpus(ids)
            for side, counts in zip(("source", "target"), corpus.length_counts(), strict=True):
                shorter = 0
                for length, count in sorted(counts.items()):
                    rows.append([name, side, length - 2, count, 100 * shorter / len(corpus)])
                    shorter += count
        write_table(self.table, rows)


@dataclass(frozen=True, kw_only=True)
class Health(Job):
    """Look for faults in the translation files. They are reported, and stop nothing."""

    revision = 2
    gathers = True
    texts: list[OfSystem]
    tests: Tests
    languages: Languages
    table: Output

    def run(self) -> None:
        rows = []
        for name, folder in self.tests:
            findings = OutputCheck(TextSet.load(folder), self.languages)
            outputs = {s: list(read_lines(text)) for s, on, text in self.texts if on == name}
            for system, together in check_together(outputs).items():
                lines = outputs[system]
                for check, count, detail in findings(lines) + together:
                    rows.append([system, name, check, count, len(lines), detail])
        write_table(self.table, rows)
