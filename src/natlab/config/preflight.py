"""Finding, before any job, the faults that would otherwise show only after days of training.

A rule cannot be this gate. As a plain input it would rerun training for each new test set; as an
`ancient` one, Snakemake stops checking whether the jobs after it are out of date.
"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import cast, get_args

from natlab.config.plan import Plan
from natlab.config.study import Study
from natlab.data.direction import check_languages
from natlab.data.sets import TextSet
from natlab.data.spec import TextSpec, files_of, read_rows, without_folders
from natlab.errors import UserError
from natlab.evaluation.cter import Compounds
from natlab.evaluation.gemba import check_gemba
from natlab.evaluation.neural import Metric, check_neural, neural_scores
from natlab.files import fingerprint, write_json
from natlab.layout import SCORE_CACHE, TRAIN
from natlab.ledger import content


def _check_languages(study: Study, name: str, spec: TextSpec) -> None:
    """Each sound text once, as the identifier is slow to load."""
    if not (files := files_of(spec)):
        return
    facts = list(map(content, files)), without_folders(spec), asdict(study.languages)
    mark = study.layout.store / "checked" / fingerprint(facts)
    if not mark.exists():
        names = ", ".join(map(str, dict.fromkeys(files)))
        warnings = check_languages(f"{name} ({names})", TextSet.read(spec), study.languages)
        for warning in warnings:
            print(f"natlab: {warning}", file=sys.stderr)
        if not warnings:
            write_json(mark, {"files": names})


def preflight(plan: Plan, fetch_models: bool = False) -> None:
    """`fetch_models` is for a cluster, whose nodes may have no network."""
    study, entry = plan.study, plan.study.entry
    for test, spec in study.tests.items():
        _check_languages(study, f"The test set {test}", spec)
    if study.valid:
        _check_languages(study, "The validation set", study.valid)
    for test in [*study.tests, *study.noisy]:
        text = TextSet.read(study.spec(test))
        for system in study.systems.values():
            if test in system.outputs:
                text.read_outputs(Path(system.outputs[test].file), system.outputs[test].system)
        if files := study.spec(test).get("cter"):
            Compounds(**{kind: Path(name) for kind, name in files.items()}, lines=len(text))
    # The study's own corpus is read by the rule that every training waits for.
    for spec in (spec for name, specs in study.corpora.items() if name != TRAIN for spec in specs):
        mark = study.layout.store / "checked" / fingerprint(list(map(content, files_of(spec))))
        if not mark.exists():  # a corpus distilled elsewhere may be large
            write_json(mark, {"pairs": sum(1 for _ in read_rows(spec))})

    # A judge that is not ready fails its own job and no other, but it is worth knowing now.
    for metric in plan.metrics:
        try:
            if metric == "gemba" and entry.gemba:
                check_gemba(entry.gemba)
            elif metric in get_args(Metric):
                check_neural(neural := cast(Metric, metric), getattr(entry, metric))
                if fetch_models:
                    neural_scores(neural, [], getattr(entry, metric), SCORE_CACHE, "cpu")
        except UserError as error:
            print(f"natlab: {metric} will fail. {error}", file=sys.stderr)
