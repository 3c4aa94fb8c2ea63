"""Order-agnostic cross-entropy."""

from dataclasses import replace
from itertools import permutations

import pytest
import tiny
import torch
from recorder import RecordedGraphs
from torch.testing import assert_close

from natlab.engine.device import Runtime


def log_probs(model, batch):  # [words, vocab] of the batch's one pair
    inputs = model.inputs(batch.source, batch.lengths[:, None], batch.target.shape[1])
    hidden = model.decoder.parallel(inputs, batch.target > -1, model.encode(batch.source))
    return tiny.logits(model, hidden)[0, 1:-1].log_softmax(-1)


@pytest.mark.parametrize("truncation", [0, 0.004])
@torch.no_grad()
def test_the_loss_is_that_of_the_best_of_all_orders(truncation):
    model, kept = tiny.restless("oaxe", tiny.VOCABULARY, truncation=truncation).double(), []
    for source, target in [*tiny.pairs(6), ([7, 8], [9, 10, 9, 9])]:
        batch = tiny.batch([(source, target)])
        table = log_probs(model, batch)
        orders = table[torch.arange(len(target)), torch.tensor(list(permutations(target)))]
        best = orders[orders.sum(1).argmax()]
        kept += (learnt := best.exp() >= truncation).tolist()
        expected = -0.9 * (best * learnt).mean() - 0.1 * table.mean()
        assert_close(model.loss(batch)["token_loss"], expected)
    assert any(kept) and all(kept) == (not truncation)


def test_order_does_not_matter_and_the_loss_is_below_the_cross_entropy():
    model, pairs = tiny.model("oaxe", truncation=0), tiny.pairs(8)
    loss = model.loss(tiny.batch(pairs))["loss"]
    assert_close(model.loss(tiny.batch([(s, sorted(t)) for s, t in pairs]))["loss"], loss)
    assert loss < tiny.model("nat").loss(tiny.batch(pairs))["loss"]


def test_it_trains_eagerly_and_leaves_other_losses_captured(tmp_path, fixed_shapes):
    runtime, recorded = Runtime(torch.device("cpu"), RecordedGraphs()), []
    for name in ("oaxe", "nat"):
        trainer = tiny.trainer(tmp_path / name, tiny.blueprint(name), tiny.pairs(4), runtime)
        for _ in range(4):
            trainer.update()
        recorded.append(runtime.graphs.recorded)
    assert recorded[0] == 0 < recorded[1]
    assert runtime.route() == "CUDA graphs" and runtime.graphs.replayed


@pytest.mark.parametrize("parent", ["nat", "glat", "cmlm"])
def test_it_takes_any_parallel_parent_with_the_same_inputs(parent):
    plan = tiny.blueprint("oaxe", parents={"init": parent})
    plan.method.check(plan)
    with pytest.raises(ValueError, match="inputs must be masks"):
        plan.method.check(replace(plan, options=replace(plan.options, inputs="soft_copy")))
    with pytest.raises(ValueError, match="dslp must be False"):
        plan.method.check(replace(plan, options=replace(plan.options, dslp=True)))
