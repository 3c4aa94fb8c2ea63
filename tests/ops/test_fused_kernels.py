"""The kernels of the loss, the layers and the beam, against PyTorch in float64: on a GPU, and in
Triton's interpreter."""

from contextlib import contextmanager
from functools import partial
from math import inf, nan

import pytest
import tiny
import torch
from triton_tools import (
    DEVICE,
    INTERPRETED,
    assert_passes_in_the_interpreter,
    compiled_for_hopper,
    needs_device,
    needs_triton,
)

from natlab.ops import kernels, projection
from natlab.ops.activation import activated
from natlab.ops.beam import collect_endings, continuations, descend
from natlab.ops.projection import best_tokens, token_log_probs
from natlab.ops.residual import add_and_normalise
from natlab.parts.history import own_history, recall

VOCAB = 4096 + 64  # more than one tile, and not a whole number of them
PRECISIONS = [(torch.float32, 1e-5), (torch.float16, 3e-3), (torch.bfloat16, 3e-2)]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@contextmanager
def kernels_on():
    """With the guard off, which would hide a faulty kernel behind PyTorch."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "usable", lambda *_: True)
        patch.setattr(kernels, "verdicts", kernels.Verdicts())
        patch.setattr(kernels, "_trial", lambda *_, **__: [])
        patch.setattr(kernels, "_agree", lambda *_: True)
        yield
        assert not kernels.verdicts.failed


def outputs(function, arguments, dtype, device="cpu", learns=0):
    """The results, the gradients of the first `learns` arguments, and the arguments afterwards."""

    def placed(value):
        if not torch.is_tensor(value):
            return value
        return value.to(device, dtype if value.is_floating_point() else None, copy=True)

    arguments = list(map(placed, arguments))
    inputs = [value.requires_grad_() for value in arguments[:learns]]
    results = function(*arguments)
    results = [results] if torch.is_tensor(results) else list(results)
    if inputs:
        weights = [torch.arange(r.numel()).cos().view(r.shape).to(r) for r in results]
        results += torch.autograd.grad(results, inputs, weights)
    return [value.detach().cpu() for value in results + arguments if torch.is_tensor(value)]


def assert_same(function, arguments, dtype=torch.float32, tolerance=1e-5, learns=0):
    arguments = [
        a.to(dtype) if torch.is_tensor(a) and a.is_floating_point() else a for a in arguments
    ]
    with kernels_on():
        actual = outputs(function, arguments, dtype, DEVICE, learns)
        assert kernels.routes()
    expected = outputs(function, arguments, torch.float64, learns=learns)
    for ours, theirs in zip(actual, expected, strict=True):
        scale = theirs.nan_to_num(0, 0, 0).abs().max() if theirs.is_floating_point() else 0
        torch.testing.assert_close(ours.to(theirs), theirs, rtol=0, atol=tolerance * float(scale))


def looked_up(among, hidden, weight, tokens):
    return token_log_probs(hidden, weight, tokens, torch.tensor(True).expand(len(hidden)), among)


def residual(states, update, weight, bias, *dropout):
    return add_and_normalise(states, update, *dropout, weight, bias, 1e-5)


def recalled(projected, keys, values, step, origins):
    history = partial(own_history, step, keys.shape[2], origins, keys.dtype)
    return recall(projected, keys, values, step, origins, history)


def beam_scores(batch, width, count):
    scores = -torch.rand(batch, width, count).cumsum(-1)
    return torch.cat([scores, -2 * torch.rand(batch, width, 1)], -1)


def searched(network, beam):
    runtime = tiny.Runtime(torch.device(DEVICE))
    sources = tiny.sentences(2, 1, 2)
    return tiny.translate(network.to(DEVICE), sources, runtime=runtime, beam=beam)


@needs_device
class TestAgainstPytorch:
    @pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
    @pytest.mark.parametrize(("among", "count"), [(None, 1), (slice(5, VOCAB - 9), 37)])
    def test_loss(self, dtype, tolerance, among, count):
        tokens = torch.randint(5, 25, (3, count)) * 170  # so that some come twice
        arguments = torch.randn(3, 8), torch.randn(VOCAB, 8) / 2, tokens
        assert_same(partial(looked_up, among), arguments, dtype, tolerance, learns=2)

    def test_chunks_that_are_kept_and_chunks_that_are_computed_again(self, monkeypatch):
        monkeypatch.setattr(projection, "chunks", lambda *_: map(slice, (0, 2, 4), (2, 4, 6)))
        monkeypatch.setattr(projection, "KEPT", 64)
        hidden, weight, tokens = torch.randn(5, 8), torch.randn(64, 8), torch.randint(64, (5, 3))
        assert_same(partial(looked_up, None), (hidden, weight, tokens), learns=2)
        assert_same(best_tokens, (hidden, weight, slice(5, 60), None, 2, tokens))

    def test_a_sure_token_keeps_its_gradient_in_half_precision(self):
        weight, tokens = torch.zeros(64, 1), torch.zeros(1, 1, dtype=torch.int64)
        weight[0] = 13  # whose probability rounds to 1
        function = lambda *given: 1024 * looked_up(None, *given)[0]  # noqa: E731
        assert_same(function, (torch.ones(1, 1), weight, tokens), torch.float16, 2e-2, learns=2)

    @pytest.mark.parametrize(
        ("banned", "count", "tokens", "normalised"),
        [(False, 5, 1, True), (False, 1, "many", True), (True, 1, None, False)],
    )
    def test_best_tokens(self, banned, count, tokens, normalised):
        hidden, weight = torch.rand(3, 8), torch.randn(VOCAB, 8)
        weight[:5] = weight[-9:] = 3  # the likeliest, but not allowed
        allowed, bans = slice(5, VOCAB - 9), torch.full((VOCAB,), -inf)
        bans[allowed] = 0
        tokens = torch.randint(VOCAB, (3, 37)) if tokens == "many" else tokens
        given = bans if banned else allowed, None, count, tokens, normalised
        assert_same(best_tokens, (hidden, weight, *given))

    @pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
    @pytest.mark.parametrize(("dim", "dropping"), [(200, True), (16, False)])
    def test_residual(self, dtype, tolerance, dim, dropping):
        dropout = (2.0 * (torch.rand(999) < 0.5), torch.randint(700, (39,)))
        arguments = *torch.randn(2, 3, 13, dim) + 1, *torch.randn(2, dim)
        arguments += dropout if dropping else (None, None)
        assert_same(residual, arguments, dtype, tolerance, learns=4)

    @pytest.mark.parametrize("activation", ["relu", "gelu"])
    def test_activation(self, activation):
        arguments = torch.randn(3, 23, 8), torch.randn(136, 8), torch.randn(136), activation
        assert_same(activated, arguments, learns=3)

    @pytest.mark.parametrize(("beam", "step"), [(1, 5), (3, 0), (3, 69)])
    def test_recall(self, beam, step):
        origins = torch.randint(beam, (2, beam, 70), dtype=torch.int32) if beam > 1 else None
        cache, projected = torch.randn(2, 2 * beam, 2, 70, 6), torch.randn(2, beam, 36)
        assert_same(recalled, (projected, *cache, torch.tensor(step), origins))

    def test_recall_writes_to_a_slice_of_a_cache(self, monkeypatch):
        """The guard's copies are contiguous, so its comparison cannot show this."""
        monkeypatch.setattr(kernels, "usable", lambda *_: True)
        monkeypatch.setattr(kernels, "verdicts", kernels.Verdicts())
        cache, projected = torch.zeros(2, 2, 2, 9, 4, device=DEVICE), torch.ones(2, 1, 24)
        recalled(projected.to(DEVICE), *cache[..., :5, :], torch.tensor(3, device=DEVICE), None)
        assert cache[..., 3, :].all()

    @pytest.mark.parametrize(("width", "count"), [(5, 5), (6, 2)])
    def test_continuations(self, width, count):
        ids, totals = torch.randint(99, (3, width, count)), -torch.rand(3, width)
        totals[0, 3:] = -inf
        assert_same(continuations, (totals, beam_scores(3, width, count), ids))

    @pytest.mark.parametrize(("length", "penalty"), [(1, 1.0), (4, 0), (7, 0.6)])
    def test_endings(self, length, penalty):
        endings, rivals = -torch.rand(12, 5), -0.6 * torch.rand(12, 5)
        endings[:4, 2:] = rivals[:4, 1:] = -inf
        flags, best = torch.rand(2, 12) < 0.25, -0.2 * torch.rand(12, 1)
        given = endings, rivals, torch.randint(99, (12, 5, 130)), torch.tensor(length), *flags
        so_far = torch.randint(3, (12,)), best, torch.randint(99, (12, 130))
        assert_same(collect_endings, (*given, *so_far, penalty))

    def test_descend(self):
        history, origins = torch.randint(99, (2, 2, 3, 130))
        choice = torch.randint(3, (2, 3)), torch.randint(99, (2, 3)), torch.tensor(129)
        assert_same(descend, (history, origins.int(), *choice))

    def test_a_diverged_model_gives_nan_and_ids_within_bounds(self):
        hidden = torch.full((2, 8), nan, device=DEVICE)
        weight = torch.randn(64, 8, device=DEVICE)
        with kernels_on():
            picked, _ = looked_up(None, hidden, weight, torch.ones_like(hidden).long())
            scores, ids = best_tokens(hidden[None], weight, slice(5, 60), None, 2, 2)
            totals, words, parents, _ = continuations(hidden[:1, :2], scores, ids)
        assert picked.isnan().all() and scores.isnan().all() and totals.isnan().all()
        assert ((words >= 5) & (words < 60) & (parents < 2)).all()

    @pytest.mark.parametrize(("name", "norm"), [("at", "post"), ("dat", "pre"), ("mgmo", "pre")])
    def test_a_whole_loss_passes_the_guard(self, name, norm, monkeypatch, fixed_shapes):
        shape = {"dropout": 0.2, "norm": norm, "decoder_layers": 1}
        options = {"samples": 2, "length_window": 1} if name == "mgmo" else {}
        network = tiny.model(name, shape, **options).to(DEVICE, torch.float32).train()
        batch = tiny.batch([([7, 8], [9, 9, 6])], spare=1)
        batch = type(batch)(*(t.to(DEVICE, torch.float32 if t.dim() == 0 else None) for t in batch))

        def gradient():
            network.noise.passes.clear()  # or each loss would have its own dropout
            loss, weights = network.loss(batch)["loss"], list(network.parameters())
            parts = torch.autograd.grad(loss, weights, materialize_grads=True)
            return torch.cat([part.flatten() for part in (loss, *parts)])

        with kernels.switched_off():
            expected = gradient()
        monkeypatch.setattr(kernels, "usable", lambda *_: True)
        monkeypatch.setattr(kernels, "verdicts", kernels.Verdicts())
        torch.testing.assert_close(gradient(), expected, rtol=1e-3, atol=1e-5)
        assert set(kernels.routes().values()) == {"Triton"} and len(kernels.routes()) >= 3

    @pytest.mark.parametrize("beam", [1, 3])
    def test_a_whole_search_passes_the_guard(self, beam, monkeypatch, fixed_shapes):
        network = tiny.restless("at", tiny.VOCABULARY, {"heads": 1})
        with kernels.switched_off():
            expected = searched(network, beam)
        monkeypatch.setattr(kernels, "usable", lambda *_: True)
        monkeypatch.setattr(kernels, "verdicts", kernels.Verdicts())
        assert searched(network, beam) == expected and len(expected[0]) > 2
        assert set(kernels.routes().values()) == {"Triton"} and len(kernels.routes()) >= 4


@needs_triton
def test_comparisons_pass_in_the_interpreter():
    assert_passes_in_the_interpreter(f"{__file__}::TestAgainstPytorch")


@needs_triton
@pytest.mark.skipif(INTERPRETED, reason="needs Triton's compiler")
def test_kernels_compile_for_hopper_once_for_all_shapes(tmp_path):
    shape = {"dim": 512, "heads": 8, "ffn": 128, "decoder_layers": 1, "dropout": 0.1}
    with torch.device("meta"):
        network = tiny.blueprint("at", shape, 32768).build().bfloat16()
    decode, sizes = network.Decode(beam=5), []
    with compiled_for_hopper(tmp_path) as compiled, kernels_on():
        for rows, width in [(3, 7), (1, 16), (16, 17)]:
            ids = torch.empty(rows, width, dtype=torch.int64, device="meta")
            batch = tiny.Batch(ids, ids, ids[:, 0].bool(), *torch.empty(4, device="meta"))
            network.train().loss(batch)["loss"].backward()
            with torch.no_grad():
                network.step(network.eval().start(ids, decode), decode, 16)
            sizes.append(len(compiled))
    assert sizes == [12] * 3
    for kernel in compiled.values():
        # Races do not show in the interpreter. Only one kernel writes a place twice.
        twice = "by_logits" in kernel.asm["ttir"]
        assert (".barrier" in kernel.asm["ttir"]) == twice
