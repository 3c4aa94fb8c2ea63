"""natlab, through the trainer and the searcher that the workflow runs."""

from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.job import Job, Pass, Turns, time_job
from natlab.data.shards import Corpus, write_shard
from natlab.doctor.networks import blueprint_of, with_forced_lengths
from natlab.engine.decode import Searcher
from natlab.engine.device import DTYPES, open_runtime, precision_of, ready
from natlab.engine.options import TrainingOptions
from natlab.engine.train import Trainer, Training
from natlab.methods import find_method, parents_for
from natlab.methods.at import At
from natlab.methods.base import Blueprint, Method

NAMES = {dtype: name for name, dtype in DTYPES.items()}


def measure(job: Job) -> Turns:
    torch.set_num_threads(job.machine.threads)
    torch.manual_seed(0)
    with TemporaryDirectory() as folder:
        build = partial(_training, Path(folder)) if job.decode is None else _decoding
        if job.machine.device == "cpu" or job.eager:
            yield from time_job("natlab", build, job)
            return
        runtime = open_runtime(job.machine.device)
        assert runtime.graphs
        with runtime.graphs.at_once():
            for timing in time_job("natlab", build, job):
                # Graphs or a kernel may have been given up on the way.
                yield timing and replace(
                    timing, precision=f"{timing.precision.partition(',')[0]}, {runtime.route()}"
                )


def _blueprint(method: type[Method], job: Job) -> Blueprint:
    kinds = {role: find_method(parents_for(method, role)[0]) for role in method.needs}
    parents = {role: _blueprint(kind, job) for role, kind in kinds.items()}
    if "prefix" in parents:  # ARF-NAT's AT is shallow
        shallow = replace(parents["prefix"].shape, decoder_layers=1)
        parents["prefix"] = replace(parents["prefix"], shape=shallow)
    return blueprint_of(method, job.shape, job.vocabulary, parents)


def _training(folder: Path, job: Job) -> tuple[Pass, str]:
    runtime, plan = open_runtime(job.machine.device), _blueprint(find_method(job.method), job)
    write_shard(folder / "shard", (pair for batch in job.batches for pair in batch))
    corpus = Corpus([folder / "shard"])
    training = Training(
        blueprint=plan,
        options=TrainingOptions(**plan.method.recipe.get("training", {}), precision=job.precision),
        corpus=corpus,
        seed=0,
        folder=folder,
        validate=lambda _: 0.0,
        parents={role: parent.build() for role, parent in plan.parents.items()},
    )
    trainer, stored = Trainer(training, runtime), corpus.read([(0, len(corpus))])
    rows = np.split(np.arange(len(corpus)), np.cumsum(list(map(len, job.batches)))[:-1])
    # The job's batches, which the peer gets too, in place of the trainer's own draw.
    trainer.stream = ((stored.padded(part, 0), stored.padded(part, 1)) for part in cycle(rows))

    def run() -> int:
        before = trainer.tokens
        for _ in job.batches:
            trainer.update()
        # Reading this waits for the device.
        assert not trainer.optimiser.skipped_in_a_row.item(), "the gradient is not finite"
        assert trainer.tokens - before == job.tokens
        return job.tokens

    return run, NAMES[trainer.optimiser.working.dtype]


def _decoding(job: Job) -> tuple[Pass, str]:
    runtime = open_runtime(job.machine.device, capture=not job.eager)
    model = with_forced_lengths(_blueprint(find_method(job.method), job))
    model = ready(model, job.precision, runtime)
    searcher = Searcher(model, model.Decode(**job.decode), runtime, len(job.batches[0]))
    batches = [[source for source, _ in batch] for batch in job.batches]
    # A lattice's work follows the source alone, and a length beam may prefer a neighbour.
    forced = isinstance(model, At) or job.decode.get("length_beam") == 1
    if iterations := job.decode.get("iterations"):  # every pass of mask-predict must be needed
        assert min(len(source) for batch in batches for source in batch) >= iterations
    searcher.route.expect(job.sentences, searcher.batch_size)  # compiling is part of the set-up

    def run() -> int:
        tokens = sum(len(out.ids) + 1 for sources in batches for out in searcher(sources))
        assert tokens == job.tokens or not forced
        return tokens

    return run, f"{precision_of(model)}, {searcher.route.name}"
