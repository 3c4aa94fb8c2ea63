"""The jobs that measure translations. A trained system and someone's outputs are alike here."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from natlab.config import Plan
from natlab.config.metrics import JUDGES, SURFACE
from natlab.jobs.systems import search_of
from natlab.jobs.task import Task
from natlab.layout import SCORE_CACHE
from natlab.stages.evaluate import Cter, OwnScore, Repetition, Score
from natlab.stages.judges import Bleurt, Comet, Gemba
from natlab.stages.mqm import Mqm, MqmSheet
from natlab.stages.speed import Speed


def tasks(plan: Plan, gpu: bool, server: str) -> Iterator[Task]:
    yield from _each_translation(plan)
    yield from _judges(plan, server)
    yield from _mqm(plan)
    yield from _timings(plan, gpu)


def _each_translation(plan: Plan) -> Iterator[Task]:
    study, languages, sacrebleu = plan.study, plan.study.languages, version("sacrebleu")
    for system, test in plan.scored + plan.swept:
        own = plan.layout.system(system)
        of: dict[str, Any] = {"system": system, "test": test, "text": own.translation(test)}
        for metric in (m for m in plan.metrics if m in SURFACE and plan.applies(m, test)):
            score = Score(
                **of,
                metric=metric,
                languages=languages,
                sacrebleu=sacrebleu,
                references=plan.layout.test(test),
                result=own.result(metric, test),
            )
            yield Task(score, system=system, test=test, metric=metric)
        for metric in (m for m in study.own_metrics if plan.applies(m, test)):
            job = OwnScore(
                **of,
                metric=metric,
                code=study.own_metrics[metric].code.identity,
                file=study.own_metrics[metric].file,
                test_set=plan.layout.test(study.clean(test)),
                result=own.result(metric, test),
            )
            yield Task(job, system=system, test=test, metric=metric)
        repetition = Repetition(**of, languages=languages, result=own.result("repetition", test))
        yield Task(repetition, system=system, test=test)
        if files := study.spec(test).get("cter"):
            files = {kind: Path(name) for kind, name in files.items()}
            cter = Cter(**of, files=files, result=own.result("cter", test))
            yield Task(cter, system=system, test=test)


def _model(name: str | None) -> str | dict[str, Path] | None:
    """A folder counts by its files."""
    folder = Path(name or "").expanduser()
    files = filter(Path.is_file, folder.rglob("[!.]*")) if name else ()
    return {str(file.relative_to(folder)): file for file in files} or name


def _judges(plan: Plan, server: str) -> Iterator[Task]:
    entry, layout = plan.study.entry, plan.layout
    for metric in (m for m in plan.metrics if m in JUDGES and plan.judged(m)):
        pairs = plan.judged(metric)
        of: dict[str, Any] = {
            "texts": [(s, test, layout.system(s).translation(test)) for s, test in pairs],
            "tests": {test: layout.test(plan.study.clean(test)) for _, test in pairs},
            "cache": SCORE_CACHE,
            "result": layout.result(metric),
        }
        if metric == "gemba" and entry.gemba:
            of |= {"source": entry.source, "target": entry.target}
            of["server"] = "" if entry.gemba.base_url else server
            yield Task(Gemba(**of, question=entry.gemba.question(), options=entry.gemba))
        else:
            kind, options = Comet if metric == "comet" else Bleurt, getattr(entry, metric)
            yield Task(kind(**of, model=_model(options.model), options=options))


def _mqm(plan: Plan) -> Iterator[Task]:
    if not (mqm := plan.study.mqm):
        return
    layout, test = plan.layout, str(mqm.test)
    texts = {s: layout.system(s).translation(test) for s, on in plan.translated if on == test}
    if mqm.sample:
        sheet = MqmSheet(
            test=layout.test(test),
            texts=[(system, texts[system]) for system in mqm.systems],
            sample=mqm.sample,
            seed=plan.study.entry.seed,
            latest=layout.latest_sheet,
        )
        yield Task(sheet)
    if mqm.annotations:
        scores = Mqm(
            texts=list(texts.items()),
            systems=list(texts),
            test=test,
            sources=layout.test(test),
            annotations=[(Path(name).name, Path(name)) for name in mqm.annotations],
            weights=mqm.weights,
            result=layout.result("mqm"),
            table=layout.table("mqm"),
        )
        yield Task(scores)


def _timings(plan: Plan, gpu: bool) -> Iterator[Task]:
    study, entry = plan.study, plan.study.entry
    for system, test in plan.timed():
        assert study.speed
        job = Speed(
            search=search_of(study, system),
            anchor=None if system == plan.anchor() else search_of(study, plan.anchor()),
            test=plan.layout.test(test),
            sentences=study.speed.sentences,
            runs=study.speed.runs,
            batch_size=study.speed.batch_size,
            threads=1 if gpu else entry.threads,
            gpu=gpu,
            capture=entry.capture,
            result=plan.layout.system(system).timing(test),
        )
        yield Task(job, system=system, test=test)
