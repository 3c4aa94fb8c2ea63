"""Estimates for a GPU that need none: bytes an update, padding, and kernels a step of search."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import sentences
from benchmarks.counter import counting
from benchmarks.rows import BASE
from natlab.data.vocabulary import FIRST_WORD
from natlab.engine import batching
from natlab.engine.bound import BoundSearch
from natlab.engine.device import Runtime
from natlab.engine.gradient import Gradients
from natlab.engine.optimiser import Optimiser
from natlab.engine.options import TrainingOptions
from natlab.engine.team import Team
from natlab.methods import find_method
from natlab.methods.base import Blueprint, Method
from natlab.parts.options import ModelOptions

META = torch.device("meta")
WIDTH = 32  # of both sides of a batch, in tokens
Tally = Counter[str]  # a count, by the operation or the cause that it is due to


class Estimate(NamedTuple):
    count: Callable[[], Tally]
    unit: str
    scale: float
    target: float | None  # the most that it should be


def _model(name: str) -> Method:
    method, (shape, vocabulary) = find_method(name), BASE
    with META:
        return Blueprint(
            method=method,
            shape=ModelOptions(**shape | dict(method.recipe.get("model", {}))),
            options=method.Options(),
            vocabulary_size=vocabulary,
        ).build()


def bytes_an_update(name: str, tokens: int) -> Tally:
    """Outside matrix products: the loss, its gradient and the optimiser's step, in bf16."""
    model = _model(name)
    options = TrainingOptions(**model.recipe.get("training", {}), batch_tokens=tokens)
    optimiser = Optimiser(model.train(), options, torch.bfloat16)
    gradients = Gradients(optimiser, 0, Runtime(META), Team())
    ids = np.full((tokens // WIDTH, WIDTH), FIRST_WORD)
    with counting() as counts:
        gradients([(ids, ids)], 1)
        optimiser.step(options.lr)
    return counts.bytes


@torch.no_grad()
def kernels_a_step(beam: int) -> Tally:
    """Of one sentence, with the copies that put a replayed step's results in place."""
    model = _model("at").to(torch.bfloat16).eval()
    search = BoundSearch(model, model.Decode(beam=beam))
    with counting():
        state = search.start(torch.empty(1, 28, dtype=torch.int64, device=META))
    with counting() as counts:
        after = search.step(state, WIDTH)
    return counts.kernels + Counter(copy_=sum(after[name] is not state[name] for name in state))


def padding(tokens: int, pairs: int | None = None) -> Tally:
    """Positions that training computes beyond the real ones, for each real one. `pairs` draws a
    larger corpus with the same lengths."""
    rng = np.random.default_rng(0)
    lengths = np.array([[len(side) + 2 for side in pair] for pair in sentences.pairs(BASE[1])])
    lengths = rng.choice(lengths, pairs) if pairs else lengths
    spare: Tally = Counter()
    for rows in batching.pack(lengths, tokens, rng, bucketed=True):
        longest = lengths[rows].max(0)
        source, target = (np.empty((len(rows), n)) for n in longest)
        sides = batching.filled(source, target, tokens)
        spare["unequal sentences"] += len(rows) * longest.sum() - lengths[rows].sum()
        spare["buckets"] += sum(side.size for side in sides) - len(rows) * longest.sum()
    return Counter({cause: count / lengths.sum() for cause, count in spare.items()})


ESTIMATES = {
    "bytes-at": Estimate(partial(bytes_an_update, "at", 8192), "GB an update", 1e-9, 12),
    "bytes-dat": Estimate(partial(bytes_an_update, "dat", 4096), "GB an update", 1e-9, 50),
    "padding": Estimate(partial(padding, 8192), "% more positions", 100, 6),
    "padding-large": Estimate(
        partial(padding, 8192, batching.BLOCK * batching.WINDOW), "% more positions", 100, 6
    ),
    "kernels-beam": Estimate(partial(kernels_a_step, 5), "kernels a step", 1, 100),
    "kernels-greedy": Estimate(partial(kernels_a_step, 1), "kernels a step", 1, None),
}
