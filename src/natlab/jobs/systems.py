"""The jobs that make each system's model and its translations."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from natlab.config import Plan, Study
from natlab.config.setups import AssemblySetup, TrainingSetup
from natlab.config.tuning import searched
from natlab.engine.options import InferenceOptions, TrainingOptions
from natlab.jobs.data import shards
from natlab.jobs.task import Task
from natlab.layout import TRAIN, distilled_corpus
from natlab.pretrained import options as pretrained
from natlab.pretrained.hub import HubModel
from natlab.stages.assemble import Assemble
from natlab.stages.base import Job, defaults, describe
from natlab.stages.choice import MethodChoice
from natlab.stages.encode import CodecFiles
from natlab.stages.inputs import ImportModel, ImportOutputs
from natlab.stages.pretrained import ImportPretrained
from natlab.stages.train import Train, Variant
from natlab.stages.translate import Decoding, Distil, MergeDistilled, Translate, Tune
from natlab.stages.trials import Choose, Trial


def tasks(plan: Plan) -> Iterator[Task]:
    study, layout = plan.study, plan.layout
    for name, system in study.systems.items():
        if system.trials:
            yield Task(_choice(study, name), system=name)
        for one in [] if system.outputs else system.trials or [name]:
            yield Task(_model(study, one), system=one)
            if system.trials or searched(system.tune):
                tune = Tune(
                    search=replace(search_of(study, one), tuning=None),
                    tune=list(searched(system.tune).items()),
                    valid=layout.valid,
                    tuning=layout.system(one).tuning,
                )
                yield Task(tune, system=one)
    for teacher in study.teachers:
        yield from _distilling(study, teacher)
    for name, test in plan.scored + plan.swept:
        yield Task(_translation(study, name, test), system=name, test=test)


def _method(study: Study, name: str, made: TrainingSetup | AssemblySetup) -> MethodChoice:
    return MethodChoice(
        name=made.method,
        identity=made.code or made.method,
        revisions=study.networks[name].revisions("revision"),
        options=describe(made.options, []),
        usual=defaults(made.options),
    )


def _variant(study: Study, name: str, made: TrainingSetup) -> Variant:
    training = replace(made.training, checkpoint_seconds=TrainingOptions.checkpoint_seconds)
    return Variant(method=_method(study, name, made), shape=made.model, training=training)


def _choice(study: Study, name: str) -> Choose:
    of = study.layout.system
    return Choose(
        trials=[
            Trial(
                trial,
                {key: describe(value, []) for key, value in values.items()},
                of(trial).model,
                of(trial).tuning,
            )
            for trial, values in study.systems[name].trials.items()
        ],
        store=study.layout.store,
        model=of(name).model,
        tuning=of(name).tuning,
        record=of(name).trials,
    )


def _model(study: Study, name: str) -> Job:
    system, layout = study.models[name], study.layout
    model, made = layout.system(name).model, system.training or system.assembly
    if given := system.pretrained:
        return ImportPretrained(
            name=given.name,
            hub=None if given.files else HubModel(name=given.name, commit=given.revision),
            files={file: Path(given.name, file) for file in given.files},
            prompt=given.prompt,
            languages=study.languages,
            store=layout.store,
            model=model,
        )
    if not made:
        origin = Path(system.trained or layout.system(str(system.weights_from)).model)
        return ImportModel(origin=origin, model=model)
    parents = {role: layout.system(parent).model for role, parent in made.parents.items()}
    if isinstance(made, AssemblySetup):
        return Assemble(method=_method(study, name, made), parents=parents, model=model)
    variants = study.variants.get(name, {})
    return Train(
        **vars(_variant(study, name, made)),
        trial=name in study.trials,
        follows=layout.system(system.follows).trials if system.follows else None,
        variants={trial: _variant(study, name, setup) for trial, setup in variants.items()},
        seed=made.seed,
        summary=layout.corpus(made.corpus).summary,
        ids=shards(study, made.corpus, "ids"),
        codec=CodecFiles.within(layout.data, study.languages),
        valid=layout.valid,
        parents=parents,
        checkpoint_seconds=made.training.checkpoint_seconds,
        gpus=system.gpus,
        store=layout.store,
        aside=layout.aside(model),
        model=model,
    )


def _search(study: Study, name: str, decode: dict[str, Any]) -> Decoding:
    network = study.networks.get(name)
    usual = defaults(network.method.Decode if network else pretrained.Decode)
    return Decoding(
        model=study.layout.system(name).model,
        decode={key: value for key, value in decode.items() if (key, value) not in usual.items()},
        revisions=network.revisions("search_revision") if network else {},
        inference=InferenceOptions(precision=study.entry.inference.precision),
    )


def search_of(study: Study, name: str) -> Decoding:
    system, layout = study.models[name], study.layout
    listed = study.entry.inference.shortlist and name in study.networks
    return replace(
        _search(study, name, system.decode),
        tuning=layout.system(name).tuning if searched(system.tune) else None,
        shortlist=layout.shortlist if listed else None,
    )


def _distilling(study: Study, teacher: str) -> Iterator[Task]:
    layout, distilled = study.layout, shards(study, distilled_corpus(teacher), "text")
    search = _search(study, teacher, study.teachers[teacher])
    for number, shard in enumerate(shards(study, TRAIN, "text")):
        job = Distil(search=search, shard=shard, store=layout.store, pairs=distilled[number])
        yield Task(job, system=teacher, shard=number)
    yield Task(MergeDistilled(shards=distilled, folder=layout.distilled(teacher)), system=teacher)


def _translation(study: Study, name: str, test: str) -> Job:
    own, folder = study.layout.system(name), study.layout.test(test)
    if given := study.systems[name].outputs.get(test):
        return ImportOutputs(
            file=Path(given.file),
            suffixes="".join(Path(given.file).suffixes),
            system=given.system,
            tokenised=given.tokenised,
            language=study.entry.target,
            test=folder,
            text=own.translation(test),
        )
    return Translate(
        system=name,
        test=test,
        search=search_of(study, name),
        sources=folder,
        text=own.translation(test),
        details=own.details(test),
        result=own.result("details", test),
    )
