"""Scoring translations."""

import json
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from natlab.data.codec import Languages
from natlab.data.read import read_lines, read_own_tsv
from natlab.data.sets import TextSet
from natlab.evaluation.surface import Score, Scorer
from natlab.files import read_json, write_json, write_lines
from natlab.stages import Settings


def score(settings: Settings, test: Path, text: Path, details: list[Path], result: Path) -> None:
    references, lines = TextSet.load(test).references, list(read_lines(text))
    languages = Languages.from_dict(settings["languages"])
    metrics = settings["metrics"] if references else []
    scores = {metric: Scorer(metric, references, languages)(lines) for metric in metrics}
    write_json(result, {k: asdict(v) for k, v in (scores | _mean_details(details)).items()})


def _mean_details(files: list[Path]) -> dict[str, Score]:
    """The mean of each number that a method reports on its sentences."""
    found: dict[str, list[float]] = defaultdict(list)
    for (line,) in (row for file in files for row in read_own_tsv(file)):
        for name, value in (item for part in json.loads(line) for item in part.items()):
            if isinstance(value, int | float):
                found[name].append(value)
    return {name: Score(fmean(values), "mean of sentences") for name, values in found.items()}


def table(settings: Settings, results: list[Path], scores: Path) -> None:
    rows = ["system\ttest\tmetric\tvalue\tsignature"]
    for (system, test), result in zip(settings["results"], results, strict=True):
        for metric, found in read_json(result).items():
            rows.append(f"{system}\t{test}\t{metric}\t{found['value']:.4f}\t{found['signature']}")
    write_lines(scores, rows)
