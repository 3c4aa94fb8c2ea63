"""Sheets for annotators, and scores from what they send back."""

from dataclasses import asdict, dataclass
from pathlib import Path

from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.evaluation.measure import Measured, save_measures
from natlab.evaluation.mqm import MqmWeights, error_table, segment_scores
from natlab.files import digest, fingerprint, replacing, write_lines
from natlab.stages.base import Job, Output
from natlab.tables import write_table

Texts = list[tuple[str, Path]]  # each system's translation


def _outputs(texts: Texts) -> dict[str, list[str]]:
    return {system: list(read_lines(text)) for system, text in texts}


@dataclass(frozen=True, kw_only=True)
class MqmSheet(Job):
    """Write a blinded sample for annotators."""

    test: Path
    texts: Texts
    sample: int
    seed: int
    latest: Output

    def run(self) -> None:
        from natlab.evaluation.mqm_sheet import export_sheet

        settings = {"systems": list(dict(self.texts)), "sample": self.sample, "seed": self.seed}
        hashes = digest(self.test), [digest(text) for _, text in self.texts]
        name = fingerprint(settings | {"revision": self.revision}, *hashes)[:8]
        # Each sample's folder is written once: someone may have filled the sheet in where it lies.
        if not (folder := self.latest.parent / f"sample-{name}").exists():
            with replacing(folder) as partial:
                partial.mkdir()
                sources = TextSet.load(self.test).sources or []
                export_sheet(partial, sources, _outputs(self.texts), self.sample, self.seed)
        write_lines(self.latest, [str(folder)])


@dataclass(frozen=True, kw_only=True)
class Mqm(Job):
    """Score what the annotators sent back."""

    revision = 2
    gathers = True
    texts: Texts
    systems: list[str]  # all that should have a text
    test: str
    sources: Path
    annotations: list[tuple[str, Path]]  # with each file's name, which may stand for its annotator
    weights: MqmWeights
    result: Output
    table: Output

    def run(self) -> None:
        from natlab.evaluation.mqm_read import read_annotations

        outputs, files = _outputs(self.texts), [file for _, file in self.annotations]
        read = read_annotations(files, TextSet.load(self.sources).sources, outputs)
        annotations = [a for a in read if a.system in outputs or a.system not in self.systems]
        measures, named = (
            {},
            "|".join(f"{k}:{v:g}" for k, v in sorted(asdict(self.weights).items())),
        )
        for system, scores in segment_scores(annotations, self.weights).items():
            lines = range(max(len(outputs.get(system, [])), max(scores) + 1))
            values, signature = list(map(scores.get, lines)), f"segments:{len(scores)}|{named}"
            measures[system, self.test, "mqm"] = Measured.of("sum", values, signature)
            measures[system, self.test, "mqm_per_segment"] = Measured.of("mean", values, signature)
        save_measures(self.result, measures)
        columns = ("system", "category", "severity", "count", "weighted")
        rows = error_table(annotations, self.weights)
        write_table(self.table, ([row[name] for name in columns] for row in rows))
