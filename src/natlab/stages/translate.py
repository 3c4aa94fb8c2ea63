"""Jobs that decode: translating a test set, distilling, and choosing search options."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product, tee
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from natlab.data.read import read_own_tsv
from natlab.data.sets import TextSet
from natlab.evaluation.measure import Measured
from natlab.files import copy, digest, fingerprint, read_json, replacing, write_json, write_lines
from natlab.stages import Settings
from natlab.stages.evaluate import save_for
from natlab.stages.machine import running_on

if TYPE_CHECKING:
    from natlab.engine.device import Runtime
    from natlab.engine.translate import Translator


def translator_for(
    model: Path, settings: Settings, machine: Settings, runtime: "Runtime", shortlist: list[Path]
) -> "Translator":
    from natlab.engine.options import InferenceOptions
    from natlab.engine.translate import open_translator

    inference = InferenceOptions(precision=settings["precision"], batch_size=machine["batch_size"])
    return open_translator(model, settings["decode"], inference, runtime, *shortlist)


@contextmanager
def translating(
    model: Path, settings: Settings, machine: Settings, shortlist: list[Path]
) -> "Iterator[Translator]":
    with running_on(machine) as runtime:
        yield translator_for(model, settings, machine, runtime, shortlist)


def with_tuning(settings: Settings, tuning: list[Path]) -> Settings:
    chosen = read_json(tuning[0])["chosen"] if tuning else {}
    return settings | {"decode": settings["decode"] | chosen}


def translate(
    settings: Settings,
    model: Path,
    tuning: list[Path],
    shortlist: list[Path],
    test: Path,
    text: Path,
    details: Path,
    result: Path,
    machine: Settings,
) -> None:
    with translating(model, with_tuning(settings, tuning), machine, shortlist) as translator:
        lines = list(translator(TextSet.load(test).sources or []))
    write_lines(text, (line.text for line in lines))
    facts = [line.details for line in lines]
    write_lines(details, (json.dumps(f, ensure_ascii=False) for f in facts) if any(facts) else [])
    save_for(settings, result, _numbers(facts))


def _numbers(facts: list[list[dict]]) -> dict[str, Measured]:
    """Each number that a method reports on its sentences is a metric."""
    items = (item for parts in facts for part in parts for item in part.items())
    names = dict.fromkeys(name for name, value in items if isinstance(value, int | float))
    means = {n: [fmean(p[n] for p in parts) if parts else None for parts in facts] for n in names}
    return {name: Measured.of("mean", means[name], "mean of sentences") for name in names}


def tune(
    settings: Settings,
    model: Path,
    shortlist: list[Path],
    valid: Path,
    tuning: Path,
    machine: Settings,
) -> None:
    """Try every combination on the validation set; of equals, the first listed wins."""
    from natlab.evaluation.surface import Scorer

    text, names = TextSet.load(valid), list(settings["tune"])
    grid = [dict(zip(names, values, strict=True)) for values in product(*settings["tune"].values())]
    first = settings | {"decode": settings["decode"] | grid[0]}
    with translating(model, first, machine, shortlist) as translator:
        bleu = Scorer("bleu", text.references, translator.codec.languages)
        scores = []
        for choice in grid:
            lines = translator.using(settings["decode"] | choice).text_only()(text.sources or [])
            scores.append(bleu([line.text for line in lines]).over() or 0.0)
    tried = [{"decode": choice, "bleu": score} for choice, score in zip(grid, scores, strict=True)]
    write_json(tuning, {"chosen": grid[scores.index(max(scores))], "tried": tried})


def distil(
    settings: Settings, model: Path, shard: Path, store: Path, pairs: Path, machine: Settings
) -> None:
    """A teacher's translation of one shard. It is kept: its students' fingerprints hang on it."""
    kept = store / "distilled" / f"{fingerprint(settings, digest(model), digest(shard))}.tsv"
    if kept.exists():
        logging.info(f"Distilled before: {kept}")
    else:
        sources, again = tee(source for source, _ in read_own_tsv(shard))
        with translating(model, settings, machine, []) as translator:
            lines = zip(again, translator.text_only()(sources), strict=True)
            write_lines(kept, (f"{source}\t{line.text}" for source, line in lines))
    copy(kept, pairs)


def merge(settings: Settings, shards: list[Path], folder: Path) -> None:
    """The distilled corpus as two plain files, in the order of the filtered corpus."""
    with replacing(folder) as partial:
        for side, name in enumerate(["source.txt", "target.txt"]):
            write_lines(
                partial / name, (row[side] for shard in shards for row in read_own_tsv(shard))
            )
