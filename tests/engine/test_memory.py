"""A batch that is split, for memory or among processes, gives the update of the whole."""

import os
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from threading import Barrier

import pytest
import tiny
import torch
from costly import FAMILIES, quick_only
from recorder import RecordedGraphs
from torch.testing import assert_close

from natlab.engine.decode import Searcher
from natlab.engine.device import KERNEL_CACHES, KERNELS_KEPT, Runtime
from natlab.engine.team import Team
from natlab.errors import UserError


def holding(model, name, most):
    """Make a method fail after its work on more than `most` rows. Returns the sizes that failed."""
    plain, failed = getattr(model, name), []

    def limited(given, *more):
        result, rows = plain(given, *more), len(getattr(given, "source", given))
        if rows > most:
            failed.append(rows)
            raise torch.OutOfMemoryError
        return result

    setattr(model, name, limited)
    return failed


@pytest.mark.parametrize(
    "name, captured",
    quick_only(
        [("at", False), ("ctc", False), ("glat", True)],
        [*((n, False) for n in tiny.TRAINED), ("at", True), ("glat", True)],
    ),
)
def test_a_split_batch_gives_the_gradient_of_the_whole(name, captured, tmp_path, request):
    if captured:
        request.getfixturevalue("fixed_shapes")
    moments, terms = [], []
    for most in (100, 3):
        runtime = Runtime(torch.device("cpu"), RecordedGraphs() if captured else None)
        plan = tiny.blueprint(name, {"dropout": 0.2})
        trainer = tiny.trainer(tmp_path, plan, tiny.pairs(99), runtime, batch_tokens=99, lr=1e-9)
        failed = holding(trainer.model, "loss", most)
        for _ in range(6):
            trainer.update()
        moments.append(trainer.optimiser.mean)
        terms.append(trainer.recent)
    assert (moments[0] - moments[1]).norm() < 1e-4 * moments[0].norm()
    assert_close(*terms, atol=1e-4, rtol=1e-4)
    assert 0 < len(failed) < 8  # it does not try again what has failed before


class Threads(Team):
    """A team within one process."""

    def __init__(self, rank, given, barrier):
        super().__init__(rank, len(given))
        self.given, self.barrier = given, barrier

    def add(self, tensor):
        self.given[self.rank] = tensor.clone()
        self.barrier.wait()
        tensor.copy_(sum(self.given))
        self.barrier.wait()
        return tensor


@pytest.mark.parametrize("name", quick_only(FAMILIES, tiny.TRAINED))
def test_a_team_gives_the_gradient_of_one_process(name, tmp_path):
    """Of five batches, three are dealt and two are cut. One process has no row of the last, and
    another has too little memory."""
    plan, pairs = tiny.blueprint(name, {"dropout": 0.2}, modern=True), tiny.pairs(40)
    groups = pairs[:6], pairs[6:12], pairs[12:20], pairs[20:38], pairs[38:]
    batches = [(b.source.numpy(), b.target.numpy()) for b in map(tiny.batch, groups)]
    alone, *team = (tiny.trainer(tmp_path, plan, pairs) for _ in range(4))
    given, barrier = [None] * 3, Barrier(3, timeout=60)
    for rank, trainer in enumerate(team):
        trainer.gradients.team = Threads(rank, given, barrier)
    holding(team[1].model, "loss", 4)
    expected = alone.gradients(batches, 1)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda trainer: trainer.gradients(batches, 1), team))
    whole = alone.optimiser.gradient
    for terms, trainer in zip(found, team, strict=True):
        assert (trainer.optimiser.gradient - whole).norm() < 1e-4 * whole.norm()
        assert_close(terms, expected, atol=1e-4, rtol=1e-4)


def test_decoding_halves_its_batch_and_keeps_every_line(half_trained):
    model, sources = tiny.model("at"), tiny.sentences(21)
    model.load_state_dict(half_trained.state_dict())
    failed = holding(model, "start", 5)
    assert tiny.translate(model, sources, 16) == tiny.translate(half_trained, sources)
    assert failed == [16, 8]


def test_one_sentence_that_does_not_fit_is_a_plain_error(tmp_path):
    trainer, model = tiny.trainer(tmp_path, tiny.blueprint("at"), tiny.pairs(9)), tiny.model("at")
    holding(trainer.model, "loss", 0)
    holding(model, "start", 0)
    for work in (trainer.update, lambda: tiny.translate(model, tiny.sentences(4))):
        with pytest.raises(UserError, match=r"of \d+ pieces does not fit the GPU's memory"):
            work()


def crowded_out(model, name, graphs):
    """Make a method fail when it runs eagerly beside two graphs."""
    plain = getattr(model, name)

    def limited(given, *more):
        result = plain(given, *more)
        if graphs.held >= 2:
            raise torch.OutOfMemoryError
        return result

    setattr(model, name, limited)


def test_training_frees_its_graphs_before_it_splits_a_batch(tmp_path, fixed_shapes, caplog):
    runtime, plan = Runtime(torch.device("cpu"), RecordedGraphs()), tiny.blueprint("at")
    plain, trainer = (
        tiny.trainer(tmp_path, plan, tiny.pairs(30), kind, accumulate=3, lr=1e-9)
        for kind in (tiny.CPU, runtime)
    )
    crowded_out(trainer.model, "loss", runtime.graphs)
    for _ in range(3):
        plain.update(), trainer.update()
    assert_close(trainer.optimiser.mean, plain.optimiser.mean)
    assert runtime.route() == "PyTorch (not captured: out of GPU memory)"
    assert len(caplog.messages) == 1 and trainer.gradients.too_large == torch.inf


def test_decoding_frees_its_graphs_before_it_halves_its_batch(half_trained, fixed_shapes):
    runtime, sources = Runtime(torch.device("cpu"), RecordedGraphs()), tiny.sentences(16)
    model = deepcopy(half_trained)
    crowded_out(model, "step", runtime.graphs)
    searcher = Searcher(model, model.Decode(), runtime, 8)
    assert [output.ids for output in searcher(sources)] == tiny.translate(half_trained, sources)
    assert (runtime.graphs.refusal, searcher.batch_size) == ("out of GPU memory", 8)


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="oneDNN also multiplies here")
@pytest.mark.parametrize(
    "precision, given, expected",
    [("fp32", KERNELS_KEPT, "0"), ("bf16", KERNELS_KEPT, KERNELS_KEPT), ("fp32", "500", "500")],
)
def test_a_training_in_fp32_keeps_no_kernels(tmp_path, monkeypatch, precision, given, expected):
    monkeypatch.setenv(name := KERNEL_CACHES[0], given)
    seen, plan = [], tiny.blueprint("at")
    options = {"validate": lambda _: seen.append(os.environ[name]) or 0.0, "precision": precision}
    tiny.trainer(tmp_path, plan, tiny.pairs(9), updates=1, **options).run()
    assert (seen, os.environ[name]) == ([expected], given)
