"""Scoring translations."""

from dataclasses import asdict
from pathlib import Path

from natlab.data.codec import Languages
from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.evaluation.surface import Scorer
from natlab.files import read_json, write_json, write_lines
from natlab.stages import Settings


def score(settings: Settings, test: Path, text: Path, result: Path) -> None:
    references, lines = TextSet.load(test).references, list(read_lines(text))
    languages = Languages.from_dict(settings["languages"])
    metrics = settings["metrics"] if references else []
    write_json(result, {m: asdict(Scorer(m, references, languages)(lines)) for m in metrics})


def table(settings: Settings, results: list[Path], scores: Path) -> None:
    rows = ["system\ttest\tmetric\tvalue\tsignature"]
    for (system, test), result in zip(settings["results"], results, strict=True):
        for metric, found in read_json(result).items():
            rows.append(f"{system}\t{test}\t{metric}\t{found['value']:.4f}\t{found['signature']}")
    write_lines(scores, rows)
