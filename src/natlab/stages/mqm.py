"""Sheets for annotators, and scores from what they send back."""

from pathlib import Path

from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.evaluation.measure import Measured, save_measures
from natlab.evaluation.mqm import MqmWeights, error_table, segment_scores
from natlab.evaluation.mqm_read import read_annotations
from natlab.evaluation.mqm_sheet import export_sheet
from natlab.files import digest, fingerprint, replacing, write_lines
from natlab.stages import Settings
from natlab.tables import write_table


def _outputs(settings: Settings, texts: list[Path]) -> dict[str, list[str]]:
    return {s: list(read_lines(text)) for s, text in zip(settings["systems"], texts, strict=True)}


def sheet(settings: Settings, test: Path, texts: list[Path], latest: Path) -> None:
    """Each sample's folder is written once: someone may have filled the sheet in where it lies."""
    folder = (
        latest.parent
        / f"sample-{fingerprint(settings, digest(test), list(map(digest, texts)))[:8]}"
    )
    if not folder.exists():
        with replacing(folder) as partial:
            partial.mkdir()
            sources, outputs = TextSet.load(test).sources or [], _outputs(settings, texts)
            export_sheet(partial, sources, outputs, settings["sample"], settings["seed"])
    write_lines(latest, [str(folder)])


def score(settings: Settings, test: Path, texts: list[Path], result: Path, table: Path) -> None:
    outputs, weights = _outputs(settings, texts), MqmWeights(**settings["weights"])
    files = list(map(Path, settings["annotations"]))
    annotations = read_annotations(files, TextSet.load(test).sources, outputs)
    measures, named = {}, "|".join(f"{k}:{v:g}" for k, v in settings["weights"].items())
    for system, scores in segment_scores(annotations, weights).items():
        values = [
            scores.get(line) for line in range(max(len(outputs.get(system, [])), max(scores) + 1))
        ]
        key, signature = (system, settings["test"]), f"segments:{len(scores)}|{named}"
        measures[*key, "mqm"] = Measured.of("sum", values, signature)
        measures[*key, "mqm_per_segment"] = Measured.of("mean", values, signature)
    save_measures(result, measures)
    columns = ("system", "category", "severity", "count", "weighted")
    write_table(
        table, ([row[name] for name in columns] for row in error_table(annotations, weights))
    )
