"""Muon, the moving average, rotary positions and source inputs, against their definitions."""

import json
from dataclasses import replace

import pytest
import tiny
import torch
from recorder import RecordedGraphs
from torch.testing import assert_close

from natlab.engine.groups import ADAMW
from natlab.engine.journal import read_journal, select
from natlab.engine.optimiser import BESIDE_MUON, EMA_POWER, Optimiser
from natlab.engine.options import TrainingOptions
from natlab.engine.tensors import load_tensors, save_tensors
from natlab.methods.nat import Nat
from natlab.ops.rotary import BASE, rotation
from natlab.parts.attention import HeadProjection
from natlab.parts.copy import stretched

PAIRS = tiny.pairs(40)
MODERN = {"optimiser": "muon", "ema": True, "schedule": "hold_sqrt", "weight_decay": 0.1}


def set_gradient(optimiser, gradients):
    optimiser.gradient.copy_(torch.cat([gradients[n].flatten() for n in optimiser.groups.sizes]))


def test_the_optimiser_is_torchs_muon_on_each_matrix_and_its_adamw_on_the_rest():
    master = tiny.model("dat").float()
    start = {name: weight.detach().clone() for name, weight in master.named_parameters()}
    theirs = {name: weight.clone() for name, weight in start.items()}
    ours = Optimiser(master, TrainingOptions(optimiser="muon", weight_decay=0.1), torch.bfloat16)

    def blocks(name, tensor):
        owner = master.get_submodule(name.rpartition(".")[0])
        return tensor.chunk(owner.outputs if isinstance(owner, HeadProjection) else 1)

    hidden = [name for name, w in theirs.items() if ".layers." in name and w.dim() == 2]
    matrices = {name: blocks(name, theirs[name]) for name in hidden}
    rest = [weight for name, weight in theirs.items() if name not in hidden]
    every = [block for stack in matrices.values() for block in stack]
    references = [
        torch.optim.Muon(every, 1e-2, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 1e-2 * BESIDE_MUON, (0.9, 0.98), weight_decay=0.1),
    ]
    for _ in range(3):
        gradients = {name: torch.randn_like(weight) for name, weight in theirs.items()}
        set_gradient(ours, gradients)
        ours.step(1e-2)
        for name, gradient in gradients.items():
            pieces = blocks(name, gradient) if name in hidden else [gradient]
            for weight, piece in zip(matrices.get(name, [theirs[name]]), pieces, strict=True):
                weight.grad = piece
        for reference in references:
            reference.step()
    assert set(ours.groups.named) == {ADAMW, "muon 32x32", "muon 64x32", "muon 32x64"}
    for name, weight in master.named_parameters():
        error = (weight - theirs[name]).norm() / (theirs[name] - start[name]).norm()
        assert error < (0.04 if name in hidden else 1e-4), name  # bf16 has three digits


def test_the_average_weighs_each_update_by_a_power_and_an_overflow_changes_nothing():
    optimiser = Optimiser(tiny.model("at").float(), TrainingOptions(**MODERN), torch.float32)
    total = 0
    for step in range(1, 13):
        optimiser.gradient.normal_()
        optimiser.step(1e-2)
        total = total + optimiser.live * (step ** (EMA_POWER + 1) - (step - 1) ** (EMA_POWER + 1))
    assert_close(optimiser.weights, total / 12 ** (EMA_POWER + 1))

    before = {name: tensor.clone() for name, tensor in optimiser.state().items() if "/" in name}
    optimiser.gradient.normal_()[0] = torch.inf
    optimiser.step(1e-2)
    assert all(torch.equal(optimiser.state()[name], tensor) for name, tensor in before.items())


def trainer(folder, name="at", **options):
    plan = tiny.blueprint(name, {"dropout": 0.1}, modern=True)
    return tiny.trainer(folder, plan, PAIRS, **MODERN | {"validate_every": 5} | options)


def test_validation_sees_the_average_and_training_goes_on_from_the_live_weights(tmp_path):
    def validate(searcher):
        assert torch.equal(watched.optimiser.working, watched.optimiser.weights)
        return watched.progress.update

    watched = trainer(tmp_path / "watched", validate=validate, average=1)
    plain = trainer(tmp_path / "plain")
    for _ in range(20):
        plain.update()
    assert tiny.same_weights(watched.run(), plain.master)
    assert not torch.equal(plain.optimiser.weights, plain.optimiser.live)


@pytest.mark.parametrize("name", ["at", "cmlm"])
def test_a_longer_training_continues_a_shorter_one_exactly(tmp_path, name):
    trainer(tmp_path / "short", name, updates=10).run()
    longer = trainer(tmp_path / "long", name)
    longer.training = replace(longer.training, shorter=[tmp_path / "short"])
    assert tiny.same_weights(longer.run(), trainer(tmp_path / "fresh", name).run())
    events = read_journal(tmp_path / "long/journal.jsonl")
    assert [event["update"] for event in select(events, "resumed")] == [10]
    spent = [event["cpu_seconds"] for event in select(events, "validation")]
    assert spent == sorted(set(spent))


def test_captured_and_eager_updates_agree(tmp_path, fixed_shapes):
    runtime = replace(tiny.CPU, graphs=RecordedGraphs())
    both = trainer(tmp_path / "a", "ctc"), trainer(tmp_path / "b", "ctc", runtime=runtime)
    for one in both * 12:
        one.update()
    losses = [torch.stack([row["loss"] for row in one.recent]) for one in both]
    assert_close(*losses, rtol=5e-3, atol=5e-3)
    assert runtime.route() == "CUDA graphs" and runtime.graphs.replayed


@pytest.mark.parametrize("options", [{}, MODERN])
def test_a_checkpoint_loads_whatever_the_order_of_the_modules(options):
    one, other = tiny.model("nat").float(), tiny.model("nat").float()
    other._modules = dict(reversed(other._modules.items()))
    saved, loaded = (Optimiser(m, TrainingOptions(**options), torch.float32) for m in (one, other))
    saved.gradient.normal_()
    saved.step(1e-2)
    loaded.load(saved.state())
    assert list(saved.groups.sizes) != list(loaded.groups.sizes)
    assert tiny.same_weights(one, other)
    assert_close(loaded.state(), saved.state())


def test_a_checkpoint_of_format_1_resumes_exactly(tmp_path):
    def classic(folder, updates):
        return tiny.trainer(folder, tiny.blueprint("at"), PAIRS, updates=updates, validate_every=5)

    old = classic(tmp_path / "old", 10)
    old.run()
    for path in (tmp_path / "old").glob("*.safetensors"):
        tensors, facts = load_tensors(path)
        kinds = {name.partition("/")[0] for name in tensors}
        flat = {kind: old.optimiser.groups.joined(kind, tensors) for kind in kinds}
        save_tensors(path, flat, facts and json.dumps(json.loads(facts) | {"format": 1}))
    assert tiny.same_weights(classic(tmp_path / "old", 20).run(), classic(tmp_path, 20).run())


def test_a_loss_that_a_method_takes_from_a_mixin_is_told_the_progress(tmp_path):
    class Annealed:
        def loss(self, batch):
            return {"loss": super().loss(batch)["loss"] * (2 - batch.progress)}

    class Own(Annealed, Nat):
        pass

    one = tiny.trainer(tmp_path, replace(tiny.blueprint("nat"), method=Own), PAIRS)
    one.update()
    assert one.recent[0]["loss"].isfinite() and not tiny.model("nat").follows_schedule


def test_the_rate_holds_and_then_falls():
    options = TrainingOptions(lr=1, warmup=40, schedule="hold_sqrt")
    assert list(map(options.rate, (20, 40, 1000, 4000))) == [0.5, 1, 1, 0.5]


def test_rotation_turns_each_pair_of_queries_and_keys_and_leaves_the_values():
    projected = torch.randn(2, 5, 3, 2, 4, 2, dtype=torch.float64)  # ..., qkv, heads, pairs, 2
    flat, expected = projected.flatten(2), projected.clone()
    for place in range(5):
        for pair in range(4):
            angle = torch.tensor(place * BASE ** (-pair / 4), dtype=torch.float64)
            turn = torch.tensor([[angle.cos(), angle.sin()], [-angle.sin(), angle.cos()]])
            expected[:, place, :2, :, pair] = projected[:, place, :2, :, pair] @ turn
    rotate = rotation(torch.arange(5), flat[..., :16], heads=2)
    assert_close(rotate(flat), expected.flatten(2))
    assert torch.autograd.gradcheck(rotate, flat.requires_grad_(), fast_mode=True)


def test_stretching_is_linear_interpolation():
    states, real = torch.randn(2, 6, 3), torch.arange(6) < torch.tensor([[6], [4]])
    lengths = torch.tensor([[3, 9], [4, 7]])
    found = stretched(states, real, lengths, 9)
    for row, column in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        length, source = int(lengths[row, column]), states[row, real[row]].T[None]
        expected = torch.nn.functional.interpolate(source, length, None, "linear", True)
        assert_close(found[row, column, :length], expected[0].T)
