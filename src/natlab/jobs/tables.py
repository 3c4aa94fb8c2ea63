"""The jobs that gather measurements into tables, the report and MLflow."""

from collections.abc import Callable, Iterator

from natlab.config import Plan
from natlab.data.spec import is_bare
from natlab.files import fingerprint
from natlab.jobs.data import shards
from natlab.jobs.task import Task
from natlab.layout import TRAIN
from natlab.publish.connection import destination
from natlab.stages.analyse import Domains, NoiseLoss, Scores, Seeds, Significance, Sweep, Sweeps
from natlab.stages.base import Job
from natlab.stages.publish import Publish, Report
from natlab.stages.speed import SpeedTable
from natlab.stages.texts import Health, LengthDistribution, Lengths, RepetitionTable


def tasks(plan: Plan) -> Iterator[Task]:
    wanted = plan.tables()
    return (Task(job()) for name, job in _tables(plan).items() if name in wanted)


def _tables(plan: Plan) -> dict[str, Callable[[], Job]]:
    study, entry, layout, table = plan.study, plan.study.entry, plan.layout, plan.layout.table
    measured, shown = plan.results(plan.scored), [*study.tests, *study.noisy]
    corpora = dict.fromkeys([TRAIN, *(setup.corpus for setup in study.trainings.values())])
    return {
        "scores": lambda: Scores(results=measured, translated=plan.scored, table=table("scores")),
        "significance": lambda: Significance(
            results=measured,
            pairs=plan.compared,
            # Without a source or a reference, nothing shows that two outputs' lines pair up.
            tests=[test for test in shown if not is_bare(study.spec(test))],
            seed=entry.seed,
            table=table("significance"),
        ),
        "seeds": lambda: Seeds(
            results=measured,
            systems=study.listed,
            twins=study.twins,
            pairs=plan.compared,
            table=table("seeds"),
            gaps=table("seed_gaps"),
        ),
        "repetition": lambda: RepetitionTable(
            results=[layout.system(s).result("repetition", test) for s, test in plan.translated],
            tests=[(test, layout.test(test)) for test in shown],
            languages=study.languages,
            table=table("repetition"),
        ),
        "lengths": lambda: Lengths(
            results=plan.results([pair for pair in plan.translated if pair[1] in study.tests]),
            tests=[(test, layout.test(test)) for test in study.tests],
            systems=study.listed,
            lengths=entry.lengths,
            table=table("lengths"),
        ),
        "length_distribution": lambda: LengthDistribution(
            corpora=[(corpus, shards(study, corpus, "ids")) for corpus in corpora],
            table=table("length_distribution"),
        ),
        "domains": lambda: Domains(
            results=plan.results([pair for pair in plan.translated if pair[1] in entry.domains]),
            domains=entry.domains,
            systems=study.listed,
            table=table("domains"),
        ),
        "noise": lambda: NoiseLoss(
            results=measured,
            noisy={name: (noisy["test"], noisy["kind"]) for name, noisy in study.noisy.items()},
            systems=study.listed,
            table=table("noise"),
        ),
        "health": lambda: Health(
            texts=[(s, test, layout.system(s).translation(test)) for s, test in plan.translated],
            tests=[(test, layout.test(test)) for test in shown],
            languages=study.languages,
            table=table("health"),
        ),
        "speed": lambda: SpeedTable(
            timings=[(s, test, layout.system(s).timing(test)) for s, test in plan.timed()],
            results=plan.results(plan.scored + plan.swept),
            against_baseline=plan.anchor() == study.baseline,
            autoregressive=[pair for pair in plan.timed() if study.systems[pair[0]].autoregressive],
            metric=plan.metrics[0],
            twins=study.twins,
            table=table("speed"),
        ),
        "sweeps": lambda: Sweeps(
            results=plan.results(plan.swept),
            timings=[table("speed")] if study.speed else [],
            sweeps=[Sweep(name=name, **sweep) for name, sweep in study.sweeps.items()],
            table=table("sweeps"),
        ),
    }


def last_tasks(plan: Plan, others: list[Task]) -> Iterator[Task]:
    layout = plan.layout
    report = Report(
        results=[path for task in others if task.wanted for path in task.step.outputs],
        shown=fingerprint(plan.resolved()),
        study=layout.settings,
        page=layout.report,
        export=layout.export,
    )
    yield Task(report)
    to = fingerprint(destination(plan.study.entry.tracking_uri))
    yield Task(Publish(report=layout.report, to=to, study=layout.settings, runs=layout.published))
