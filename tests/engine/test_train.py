import os
import signal
from dataclasses import replace

import pytest
import tiny
import torch
from costly import quick_only
from safetensors.torch import load_file
from torch.testing import assert_close

from natlab.engine.journal import read_journal, select
from natlab.engine.optimiser import Optimiser
from natlab.engine.options import TrainingOptions
from natlab.errors import Interrupted, UserError

PAIRS = tiny.pairs(100)


def noisy(folder, name="at", **options):
    def validate(searcher):
        return float(sum(sum(output.ids) for output in searcher([[7, 8, 9]])))

    plan = tiny.blueprint(name, {"dropout": 0.2})
    return tiny.trainer(folder, plan, PAIRS, validate=validate, **{"updates": 40} | options)


def after_update(trainer, update, action):
    plain = trainer.update

    def hooked():
        plain()
        if trainer.progress.update == update:
            action()

    trainer.update = hooked
    return trainer


def test_the_seed_decides_the_model(tmp_path):
    one, same, other = (
        noisy(tmp_path / n, seed=s).run() for n, s in [("a", 1), ("b", 1), ("c", 2)]
    )
    assert tiny.same_weights(one, same) and not tiny.same_weights(one, other)


@pytest.mark.parametrize(
    "name, precision",
    quick_only(
        [("glat", "fp32"), ("at", "fp16")],
        [*((n, "fp32") for n in tiny.TRAINED), ("at", "bf16"), ("at", "fp16")],
    ),
)
def test_sigterm_saves_and_resuming_is_exact(tmp_path, name, precision):
    unbroken = noisy(tmp_path / "whole", name, precision=precision).run()
    first = noisy(tmp_path, name, precision=precision)
    with pytest.raises(Interrupted, match="update 17"):
        after_update(first, 17, lambda: os.kill(os.getpid(), signal.SIGTERM)).run()
    assert tiny.same_weights(noisy(tmp_path, name, precision=precision).run(), unbroken)
    assert [e["update"] for e in select(read_journal(tmp_path / "journal.jsonl"), "resumed")] == [
        17
    ]


@pytest.mark.parametrize("seconds, resumes_at", [(0, 26), (600, 15)])
def test_a_crash_resumes_from_the_last_checkpoint_and_logs_nothing_twice(
    tmp_path, seconds, resumes_at
):
    options = {"checkpoint_seconds": seconds, "validate_every": 15}
    with pytest.raises(ZeroDivisionError):
        after_update(noisy(tmp_path, **options), 27, lambda: 1 / 0).run()
    with (tmp_path / "journal.jsonl").open("a") as file:
        file.write('{"event": "lo')
    assert tiny.same_weights(
        noisy(tmp_path, **options).run(), noisy(tmp_path / "b", **options).run()
    )
    events = read_journal(tmp_path / "journal.jsonl")
    logged = [event["update"] for event in select(events, "loss")]
    assert select(events, "resumed")[0]["update"] == resumes_at
    assert logged == sorted(set(logged))


@pytest.mark.parametrize("rate", [30.0, 1e30])
def test_divergence_stops_soon_and_saves_nothing_broken(tmp_path, rate):
    with pytest.raises(UserError, match=r"diverged by update \d\d?: .* Lower training\.lr"):
        noisy(tmp_path, lr=rate, updates=1000, checkpoint_seconds=0).run()
    for file in tmp_path.glob("*.safetensors"):
        assert all(t.isfinite().all() for k, t in load_file(file).items() if "weights" in k)


def test_a_lone_overflow_is_skipped_and_counted(tmp_path):
    trainer = noisy(tmp_path)
    model = after_update(trainer, 12, lambda: trainer.optimiser.gradient[:1].fill_(torch.inf)).run()
    assert all(weight.isfinite().all() for weight in model.parameters())
    assert select(read_journal(tmp_path / "journal.jsonl"), "loss")[-1]["overflows"] == 1
    assert trainer.optimiser.steps == 39


def test_accumulating_equals_one_large_batch(tmp_path):
    def gradient(groups):
        trainer = tiny.trainer(tmp_path, tiny.blueprint("at"), PAIRS, accumulate=len(groups))
        trainer.stream = ((b.source.numpy(), b.target.numpy()) for b in map(tiny.batch, groups))
        trainer.update()
        return trainer.optimiser.mean

    assert_close(gradient([PAIRS[:2], PAIRS[2:9]]), gradient([PAIRS[:9]]))


@pytest.mark.parametrize(
    "name, options, continues",
    [
        ("at", {}, True),
        pytest.param("cmlm", {"schedule": "constant"}, True, marks=pytest.mark.slow),
        pytest.param("at", {"schedule": "linear"}, False, marks=pytest.mark.slow),
        ("glat", {}, False),  # its glancing follows the share of the updates done
    ],
)
def test_a_longer_run_continues_a_shorter_only_where_that_changes_nothing(
    tmp_path, name, options, continues
):
    shorter = [tmp_path / str(updates) for updates in (10, 20, 50)]
    for folder in shorter:
        noisy(folder, name, updates=int(folder.name), **options).run()
    longer = noisy(tmp_path / "longer", name, **options)
    longer.training = replace(longer.training, shorter=shorter)
    assert tiny.same_weights(longer.run(), noisy(tmp_path / "fresh", name, **options).run())
    resumed = select(read_journal(tmp_path / "longer/journal.jsonl"), "resumed")
    assert [event["update"] for event in resumed] == [20] * continues


def test_a_longer_run_counts_all_the_time_of_the_one_that_it_continues(tmp_path):
    noisy(tmp_path / "shorter", "at", updates=5, validate_every=4).run()
    longer = noisy(tmp_path / "longer", "at", updates=6, validate_every=4)
    longer.training = replace(longer.training, shorter=[tmp_path / "shorter"])
    longer._begin()
    (end,) = select(read_journal(tmp_path / "shorter/journal.jsonl"), "finished")
    assert longer.progress.update == end["update"] == 5
    assert longer.spent == {name: end[name] for name in ("seconds", "cpu_seconds")}


def test_the_optimiser_is_torchs_adamw_with_clipping():
    theirs, batch = tiny.model("at").float(), tiny.batch(PAIRS[:8])
    master = tiny.model("at").float()
    ours = Optimiser(master, TrainingOptions(clip=0.5), torch.float32)
    adam = torch.optim.AdamW(theirs.parameters(), 1e-2, (0.9, 0.98), weight_decay=0.01)
    for _ in range(3):
        ours.accumulate(ours.model.loss(batch)["loss"])
        ours.step(1e-2)
        adam.zero_grad()
        theirs.loss(batch)["loss"].backward()
        assert torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5) > 0.5
        adam.step()
    # Not the biases: one on keys has no gradient but rounding, which Adam magnifies.
    matrices = [[p for p in model.parameters() if p.dim() == 2] for model in (master, theirs)]
    assert_close(*matrices, atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    "schedule, rates",
    [("inverse_sqrt", [0.5, 1, 0.5]), ("constant", [0.5, 1, 1]), ("linear", [0.5, 1, 1 / 13])],
)
def test_schedules(schedule, rates):
    options = TrainingOptions(lr=1, warmup=4, updates=16, schedule=schedule)
    assert [options.rate(update) for update in (2, 4, 16)] == pytest.approx(rates)


@pytest.mark.parametrize("of_the_mean, chosen", [(9.5, [20, 40]), (8.5, [20])])
def test_early_stopping_and_averaging_the_best(tmp_path, of_the_mean, chosen):
    scores, seen = iter([5, 9, 7, 8, 6, of_the_mean]), {}

    def validate(searcher):
        seen.setdefault(trainer.progress.update, trainer.optimiser.weights.clone())
        return next(scores)

    options = {"updates": 500, "validate_every": 10, "patience": 3, "average": 2}
    trainer = tiny.trainer(tmp_path, tiny.blueprint("at"), PAIRS, validate=validate, **options)
    trainer.run()
    last = read_journal(tmp_path / "journal.jsonl")[-1]
    assert (last["update"], last["averaged"]) == (50, chosen)
    assert_close(trainer.optimiser.weights, sum(seen[update] for update in chosen) / len(chosen))
