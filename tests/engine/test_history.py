"""A training has one result, whatever other lengths of it were trained before."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest
import tiny
from costly import quick_only

from natlab.engine.journal import read_journal, select


class Killed(BaseException):
    pass


def trainer(folder, score, others=(), killed_at=None, **options):
    """Its updates are quick stand-ins that only the course so far decides. `score` is of the
    update; an average of checkpoints beats them all."""

    def validate(searcher):
        update = float(made.optimiser.weights[0])
        return score(int(update)) if made.optimiser.weights[1] == update**2 else 1e9

    def update():
        made.progress.update += 1
        if made.progress.update == killed_at:
            raise Killed
        made.optimiser.weights[0] += 1
        made.optimiser.weights[1] = made.optimiser.weights[0] ** 2

    plan = tiny.blueprint("at", {"dim": 8, "ffn": 8, "decoder_layers": 1})
    made = tiny.trainer(folder, plan, tiny.pairs(4), validate=validate, **options)
    made.optimiser.weights[:2] = 0
    made.training = replace(made.training, shorter=others)
    made.update, made._log = update, lambda began: None
    return made


def course(folder):
    events = read_journal(folder / "journal.jsonl")
    validations = [(event["update"], event["bleu"]) for event in select(events, "validation")]
    return validations, events[-1]["update"], events[-1]["averaged"]


def resumed(folder):
    return [e["update"] for e in select(read_journal(folder / "journal.jsonl"), "resumed")]


def peak(update):
    return 10_000 - abs(update - 3200)


@pytest.mark.parametrize(
    "updates, options, continues, best",
    [
        (8000, {}, True, [2400, 2800, 3200, 3600, 4000]),
        (6000, {}, False, [2700, 3000, 3300, 3600, 3900]),
        (6000, {"validate_every": 320}, True, [2560, 2880, 3200, 3520, 3840]),
    ],
)
def test_the_best_so_far_counts_in_a_longer_training(tmp_path, updates, options, continues, best):
    trainer(tmp_path / "short", peak, updates=4000, **options).run()
    longer, kept = (
        trainer(tmp_path / "long", peak, [tmp_path / "short"], updates=updates, **options),
        [],
    )
    longer.training = replace(
        longer.training, keep_best=lambda _: kept.append(int(longer.optimiser.weights[0]))
    )
    longer.run()
    assert course(tmp_path / "long")[2] == best and kept[-1] == best[2]
    assert resumed(tmp_path / "long") == [4000] * continues


@pytest.mark.parametrize("seed", quick_only([0, 1], range(8)))
def test_any_history_gives_the_result_of_a_fresh_training(tmp_path, seed):
    rng = random.Random(seed)
    scores = [rng.randrange(12) + update // 40 for update in range(801)].__getitem__
    options = {"patience": rng.choice([0, 3, 8]), "average": rng.choice([1, 3])}
    options["validate_every"] = rng.choice([0, 0, 35])
    lengths = rng.choices([45, 60, 200, 205, 300, 400, 600, 800], k=5)
    for step, updates in enumerate(lengths):
        folder, fresh = tmp_path / str(updates), tmp_path / f"fresh-{step}"
        others = [tmp_path / str(other) for other in set(lengths) - {updates}]
        with suppress(Killed):
            trainer(
                folder, scores, others, rng.randrange(updates), updates=updates, **options
            ).run()
        if step % 3:  # the others stay half finished
            ours = trainer(folder, scores, others, updates=updates, **options).run()
            assert tiny.same_weights(ours, trainer(fresh, scores, updates=updates, **options).run())
            assert course(folder) == course(fresh)


def test_a_training_that_would_have_stopped_earlier_does_not_take_later_weights(tmp_path):
    def score(update):  # only the shorter one sees the rise, until it is too late
        return float(update if update % 20 or update > 150 else 1)

    trainer(tmp_path / "short", score, updates=200, patience=3).run()
    trainer(tmp_path / "long", score, [tmp_path / "short"], updates=400, patience=3).run()
    assert course(tmp_path / "long")[1] == 80


@pytest.mark.parametrize("file", ["last", "best-3200"])
def test_a_damaged_shorter_training_is_named_and_passed_over(tmp_path, caplog, file):
    trainer(tmp_path / "short", peak, updates=4000).run()
    (damaged := tmp_path / "short" / f"{file}.safetensors").write_bytes(b"")
    trainer(tmp_path / "long", peak, [tmp_path / "short"], updates=8000).run()
    assert f"{damaged} is damaged" in caplog.text and not resumed(tmp_path / "long")
    assert course(tmp_path / "long")[2] == [2400, 2800, 3200, 3600, 4000]
