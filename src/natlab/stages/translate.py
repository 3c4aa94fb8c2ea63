"""Jobs that decode: translating a test set, distilling, and choosing search options."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product, tee
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from natlab.data.read import read_own_tsv
from natlab.data.sets import TextSet
from natlab.engine.options import InferenceOptions
from natlab.evaluation.measure import Measured
from natlab.files import copy, digest, fingerprint, read_json, replacing, write_json, write_lines
from natlab.layout import SIDES
from natlab.stages.base import Incidental, Job, Output, Place, describe
from natlab.stages.evaluate import Measurement
from natlab.stages.runtime import running_on
from natlab.stages.trainings import DIVERGED

if TYPE_CHECKING:
    from natlab.engine.device import Runtime
    from natlab.engine.translator import Translator


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How a system translates."""

    model: Path
    decode: dict[str, Any] = field(default_factory=dict)  # the options that are not the usual
    revisions: dict[str, int] = field(default_factory=dict)  # of its method's search
    inference: InferenceOptions = field(default_factory=InferenceOptions)  # its `precision` alone
    tuning: Path | None = None
    shortlist: Path | None = None

    def open(self, place: Place, runtime: "Runtime") -> "Translator":
        from natlab.translators import load_folder

        chosen = read_json(self.tuning)["chosen"] if self.tuning else {}
        inference = replace(self.inference, batch_size=place.batch_size)
        loaded = load_folder(self.model, inference, runtime, self.shortlist)
        return loaded.translator(self.decode | chosen)

    @contextmanager
    def running(self, place: Place) -> "Iterator[Translator]":
        with running_on(place) as runtime:
            yield self.open(place, runtime)


@dataclass(frozen=True, kw_only=True)
class Translate(Measurement):
    """Translate one test set with one system."""

    search: Decoding
    sources: Path
    text: Output
    details: Output

    def run(self) -> None:
        with self.search.running(self.place) as translator:
            lines = list(translator(TextSet.load(self.sources).sources or []))
        write_lines(self.text, (line.text for line in lines))
        facts = [line.details for line in lines]
        rows = (json.dumps(parts, ensure_ascii=False) for parts in facts)
        write_lines(self.details, rows if any(facts) else [])
        self.save(_numbers(facts))


def _numbers(facts: list[list[dict]]) -> dict[str, Measured]:
    """Each number that a method reports on its sentences is a metric."""
    items = (item for parts in facts for part in parts for item in part.items())
    names = dict.fromkeys(name for name, value in items if isinstance(value, int | float))
    means = {n: [fmean(p[n] for p in parts) if parts else None for parts in facts] for n in names}
    return {name: Measured.of("mean", means[name], "mean of sentences") for name in names}


@dataclass(frozen=True, kw_only=True)
class Tune(Job):
    """Try every combination on the validation set; of equals, the first listed wins."""

    search: Decoding
    tune: list[tuple[str, list[Any]]]  # each option, with its values
    valid: Path
    tuning: Output

    def run(self) -> None:
        from natlab.evaluation.surface import Scorer

        text, values, decode = TextSet.load(self.valid), dict(self.tune), self.search.decode
        grid = [dict(zip(values, row, strict=True)) for row in product(*values.values())]
        if (note := self.search.model / DIVERGED).exists():
            unscored = [{"decode": choice, "bleu": None} for choice in grid]
            return write_json(self.tuning, {"tried": unscored, "diverged": read_json(note)})
        with replace(self.search, decode=decode | grid[0]).running(self.place) as translator:
            bleu = Scorer("bleu", text.references, translator.languages)
            scores = []
            for choice in grid:
                lines = translator.using(decode | choice).text_only()(text.sources or [])
                scores.append(bleu([line.text for line in lines]).over() or 0.0)
        tried = [{"decode": c, "bleu": score} for c, score in zip(grid, scores, strict=True)]
        write_json(self.tuning, {"chosen": grid[scores.index(max(scores))], "tried": tried})


@dataclass(frozen=True, kw_only=True)
class Distil(Job):
    """Translate one shard of the filtered corpus with a teacher."""

    search: Decoding
    shard: Path
    store: Incidental[Path]
    pairs: Output

    def kept(self) -> Path:
        """Its translation stays in the store for good, as its students' fingerprints hang on it."""
        hashes = digest(self.search.model), digest(self.shard)
        name = fingerprint(self.revision, describe(self.search, []), hashes)
        return self.store / "distilled" / f"{name}.tsv"

    def run(self) -> None:
        if (kept := self.kept()).exists():
            logging.info(f"Distilled before: {kept}")
        else:
            sources, again = tee(source for source, _ in read_own_tsv(self.shard))
            with self.search.running(self.place) as translator:
                lines = zip(again, translator.text_only()(sources), strict=True)
                write_lines(kept, (f"{source}\t{line.text}" for source, line in lines))
        copy(kept, self.pairs)


@dataclass(frozen=True, kw_only=True)
class MergeDistilled(Job):
    """Join a teacher's shards, in order, into a corpus that other studies and tools can take."""

    shards: list[Path]
    folder: Output

    def run(self) -> None:
        with replacing(self.folder) as partial:
            for side, name in enumerate(SIDES):
                rows = (row for shard in self.shards for row in read_own_tsv(shard))
                write_lines(partial / name, (row[side] for row in rows))
