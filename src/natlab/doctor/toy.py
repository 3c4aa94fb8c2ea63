"""A small model of each method, and a task that it learns in seconds: a source is a run of words
from one ring, and its target is the run that starts one word earlier."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import torch
from torch import Tensor

from natlab.data.shards import Corpus, Pair, write_shard
from natlab.data.vocabulary import FIRST_WORD
from natlab.doctor.check import Visit
from natlab.doctor.networks import blueprint_of
from natlab.engine.decode import Searcher
from natlab.engine.device import Runtime
from natlab.engine.options import TrainingOptions
from natlab.engine.team import Team
from natlab.engine.tensors import load_tensors, save_tensors
from natlab.engine.train import Trainer, Training
from natlab.methods import built_in, find_method, parents_for
from natlab.methods.base import Assembly, Blueprint, Method
from natlab.ops.shapes import fixed_shapes

SHAPE = {"encoder_layers": 2, "decoder_layers": 2, "dim": 64, "ffn": 128, "heads": 2}
TINY = {"encoder_layers": 1, "decoder_layers": 1, "dim": 16, "ffn": 32, "heads": 2}
# As in the usual preset, which a bare node cannot import. The timings run the classic one.
MODERN_MODEL = {"positions": "rotary", "source_inputs": True}
MODERN_TRAINING: dict[str, Any] = {"optimiser": "muon", "ema": True}
VOCABULARY = 301  # odd, as a real one may be
WORDS = np.arange(FIRST_WORD, VOCABULARY, 9)


@contextmanager
def plain() -> Iterator[Runtime]:
    """What every route is held against: PyTorch's own operations on the CPU, with nothing captured
    or compiled, and no padding skipped."""
    with fixed_shapes():
        yield Runtime(torch.device("cpu"))


def distance(found: Tensor, expected: Tensor) -> float:
    """Relative. It is NaN, which passes no comparison, if either is not finite."""
    found, expected = found.cpu().double(), expected.cpu().double()
    return float((found - expected).norm() / expected.norm())


def lengths(visit: Visit) -> list[int]:
    """Few, so that shapes come again and are captured. The longest pass ARF-NAT's prefix."""
    return [3, 4] if visit.tiny else [5, 6, 11, 12, 23, 24]


def pairs(lengths: Iterable[int], seed: int = 0) -> list[Pair]:
    rng = np.random.default_rng(seed)
    drawn = ((rng.integers(len(WORDS)) + np.arange(length)) % len(WORDS) for length in lengths)
    return [(WORDS[places].tolist(), WORDS[places - 1].tolist()) for places in drawn]


def trains(name: str) -> bool:
    return not issubclass(find_method(name), Assembly)


def _parents(name: str) -> dict[str, str]:
    """By role, the first method that will do. Reranking has most code of its own for a DAT."""
    method = find_method(name)
    first = {role: parents_for(method, role)[0] for role in method.needs}
    return first | {"draft": "dat"} if name == "rerank" else first


def parents_first() -> list[str]:
    graph = {name: _parents(name).values() for name in built_in()}
    return list(TopologicalSorter(graph).static_order())


def parents_of(visit: Visit, name: str) -> dict[str, Method]:
    return {role: model(visit, parent) for role, parent in _parents(name).items()}


def blueprint(visit: Visit, name: str) -> Blueprint:
    parents = {role: blueprint(visit, parent) for role, parent in _parents(name).items()}
    shape = (TINY if visit.tiny else SHAPE) | MODERN_MODEL | {"max_length": 32}
    return blueprint_of(find_method(name), shape, VOCABULARY, parents)


def keep(visit: Visit, name: str, trained: Method) -> None:
    weights = {key: tensor.cpu().clone() for key, tensor in trained.state_dict().items()}
    save_tensors(visit.folder / name, weights)


def model(visit: Visit, name: str) -> Method:
    """As its check has trained it. Where that has not run or has failed, it is untrained."""
    torch.manual_seed(0)
    network = blueprint(visit, name).build()
    network.inherit(parents_of(visit, name))
    if (visit.folder / name).exists():
        network.load_state_dict(load_tensors(visit.folder / name)[0])
    return network.eval()


def trainer(
    visit: Visit,
    plan: Blueprint,
    examples: Iterable[Pair],
    runtime: Runtime,
    team: Team | None = None,
    **options: Any,
) -> Trainer:
    """`options` lie over the method's own `training` settings."""
    folder = Path(mkdtemp(dir=visit.folder))
    write_shard(folder / "shard", examples)
    names = {find_method(name): name for name in built_in()}
    training = Training(
        blueprint=plan,
        options=TrainingOptions(**{**plan.method.recipe.get("training", {}), **options}),
        corpus=Corpus([folder / "shard"]),
        seed=0,
        folder=folder,
        validate=lambda searcher: _words_right(searcher, pairs(lengths(visit), seed=1)),
        parents=parents_of(visit, names[plan.method]),
    )
    return Trainer(training, runtime, team)


def _words_right(searcher: Searcher, examples: Sequence[Pair]) -> float:
    outputs = searcher([source for source, _ in examples])
    found = (set(out.ids) & set(target) for out, (_, target) in zip(outputs, examples, strict=True))
    return sum(map(len, found)) / sum(len(target) for _, target in examples)
