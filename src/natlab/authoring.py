"""What `natlab.workbench` returns: one system of a study, for its method's author to try out."""

import shlex
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from natlab.config import load_study
from natlab.config.systems import TrainingSetup
from natlab.data.codec import Codec
from natlab.data.shards import Corpus
from natlab.doctor import fast_path
from natlab.engine.batching import Batches
from natlab.engine.fitting import fitted_lengths
from natlab.engine.options import TrainingOptions
from natlab.engine.saved import load_parents
from natlab.engine.train import first_model
from natlab.errors import UserError, suggest
from natlab.jobs.data import shards
from natlab.layout import TRAIN
from natlab.methods.base import Assembly, Batch, Method
from natlab.settings import checked


class Workbench:
    model: Method  # as its training would begin: on the CPU, in fp32, and in training mode
    codec: Codec  # the study's pieces

    def __init__(self, file: Path, system: str) -> None:
        study = load_study(file)
        made = {name: one.training or one.assembly for name, one in study.systems.items()}
        if not (setup := made.get(system)):
            known = [name for name in made if made[name]]
            raise UserError(
                f"{file} has no system '{system}' with a `method`. {suggest(system, known)}"
            )
        trained = setup if isinstance(setup, TrainingSetup) else None
        layout, name = study.layout, trained.corpus if trained else TRAIN
        folders = {role: layout.system(parent).model for role, parent in setup.parents.items()}
        needed = [layout.corpus(name).summary, *folders.values()]
        if missing := [str(path) for path in needed if not path.exists()]:
            command = shlex.join(["natlab", "run", str(file), *missing])
            raise UserError(f"The study has yet to make what '{system}' needs. Run: {command}")

        self.codec, corpus = Codec(layout.data), Corpus(shards(study, name, "ids"))
        parents, network = load_parents(folders, self.codec), study.networks[system]
        plans = {role: parent.blueprint for role, parent in parents.items()}
        if issubclass(network.method, Assembly):
            blueprint, lengths = network.method.blueprint_of(network.options, plans), {}
        else:
            blueprint = replace(network, vocabulary_size=len(self.codec.vocabulary), parents=plans)
            lengths = fitted_lengths(blueprint, corpus)
        self._training = trained.training if trained else TrainingOptions()
        seed = trained.seed if trained else study.entry.seed
        with torch.random.fork_rng(devices=[]):
            self.model = first_model(blueprint, lengths, corpus, parents, seed).train()
        self.decode = checked(self.model.Decode, study.systems[system].decode)
        self._batches = Batches(corpus, self.model, self._training.batch_tokens, seed, dict)
        self._stream, self._count = iter(self._batches), 0

    def batch(self, progress: float = 0.0) -> Batch:
        """The next of its training's batches, with new draws for `model.noise`. `progress` goes
        from 0 at the first update to 1 at the last."""
        source, target = next(self._stream)
        self._count += 1
        self.model.noise.begin(torch.tensor(self._count), torch.tensor(0), len(source))
        return self._batch(source, target, progress)

    def _batch(self, source: np.ndarray, target: np.ndarray, progress: float) -> Batch:
        progress = progress if self.model.follows_schedule else torch.nan
        scalars = torch.tensor([1, 1, progress, self._training.label_smoothing])
        counted = torch.ones(len(source), dtype=torch.bool)
        return Batch(torch.from_numpy(source), torch.from_numpy(target), counted, *scalars)

    def check(self, compiling: bool = True) -> fast_path.Verdict:
        """Whether the loss and the search can be captured on a GPU, and the search compiled for a
        CPU; if not, which line is in the way. Compiling takes most of the time."""
        fresh = copy(self._batches)
        fresh.position = (0, 0)
        batch = self._batch(*next(iter(fresh)), progress=0.0)
        return fast_path.check(self.model, batch, self.decode, compiling)
