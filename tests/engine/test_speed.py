"""What the speed table times, by a clock that only decoding advances."""

import math
import random
from types import SimpleNamespace

import pytest
import tiny
from scipy.stats import ttest_1samp
from studies import ROOT

from natlab.config import Plan, load_study
from natlab.data.sets import TextSet
from natlab.engine.decode import Searcher
from natlab.engine.options import InferenceOptions
from natlab.engine.saved import save_model
from natlab.engine.timing import Stopwatch
from natlab.evaluation.measure import Measured, save_measures
from natlab.evaluation.speedup import Speedup
from natlab.files import write_json
from natlab.stages.speed import Speed, SpeedTable
from natlab.stages.translate import Decoding
from natlab.tables import read_table


@pytest.fixture
def timed(tmp_path, codec, monkeypatch):
    """Times a system against a baseline, given the seconds of a batch, and returns its row."""
    search, clock = Searcher._search, [0]

    def run(name, cost, anchor="at", decode=None, lines=4, precision="fp32"):
        def costly(searcher, ids, drafts):
            found = list(search(searcher, ids, drafts))  # results come at the end
            assert all(type(token) is int for _, output in found for token in output.ids)
            assert not any(output.details for _, output in found)
            clock[0] += cost(searcher, ids, clock[0])
            yield from found

        monkeypatch.setattr(Searcher, "_search", costly)
        for folder, method in [("model", name), ("anchor", anchor)]:
            save_model(tmp_path / folder, tiny.model(method).float(), codec, {})
        TextSet(["a b", "c d e", "f", "g h"] * (lines // 4), []).save(tmp_path / "test")
        inference = InferenceOptions(precision=precision)
        Speed(
            search=Decoding(model=tmp_path / "model", decode=decode or {}, inference=inference),
            anchor=Decoding(model=tmp_path / "anchor", inference=inference),
            test=tmp_path / "test",
            **{"batch_size": 4, "sentences": 0, "runs": 3, "threads": 1},
            **{"gpu": False, "capture": False},
            result=tmp_path / "json",
        ).run()
        return table(tmp_path, {name: tmp_path / "json"})[name]

    clocks = SimpleNamespace(perf_counter=lambda: clock[0], thread_time=lambda: 0)
    monkeypatch.setattr("natlab.engine.timing.time", clocks)
    monkeypatch.setattr("natlab.engine.timing.WAITS", tmp_path / "none")
    monkeypatch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test
    return run


def table(folder, timings, scores=None, autoregressive=()):
    measures = {(s, "t", "bleu"): Measured.of("mean", [v], "") for s, v in (scores or {}).items()}
    save_measures(folder / "scores.npz", measures)
    SpeedTable(
        timings=[(system, "t", file) for system, file in timings.items()],
        results=[folder / "scores.npz"],
        against_baseline=True,
        autoregressive=[(system, "t") for system in autoregressive],
        metric="bleu",
        twins={},
        table=folder / "speed.tsv",
    ).run()
    return {row["system"]: row for row in read_table(folder / "speed.tsv")}


def test_batch_1_and_large_batches_are_timed_after_warm_up(timed):
    seen = set()

    def cost(searcher, ids, now):
        """A second a batch, three for AT, and a hundred more for a shape's first."""
        first = (searcher, ids.shape) not in seen
        seen.add((searcher, ids.shape))
        return 1 + 2 * searcher.model.autoregressive + 100 * first

    row = timed("nat", cost)
    assert (row["latency_ms"], row["latency_sd"]) == (1000, 0)
    assert (row["sentences_per_second"], row["throughput_sd"]) == (4, 0)
    assert [row[f"speedup{end}"] for end in ("", "_low", "_high")] == [3, 3, 3]
    assert (row["batch_size"], row["device"]) == ("4", tiny.CPU.describe())
    assert (row["route"], row["precision"], row["noisy"]) == ("PyTorch", "float32", "")


def test_nothing_but_the_search_is_timed_and_int8_is_named(timed):
    def cost(searcher, ids, now):
        return 1 + 9 * getattr(searcher.decode, "save_graph", False)

    row = timed("dat", cost, "nat", {"save_graph": True}, precision="int8")
    assert (row["latency_ms"], row["precision"]) == (1000, "int8")


@pytest.mark.slow
def test_copies_agree_while_the_machine_slows_and_recovers(timed):
    row = timed("nat", lambda searcher, ids, now: 1 + 2 * (now // 400 % 2), "nat", lines=64)
    assert 1000 < row["latency_ms"] < 3000 and row["latency_sd"] > 300
    assert 1 / 1.1 < row["speedup"] < 1.1 and 1 / 1.1 < row["throughput_speedup"] < 1.1


def test_a_ratio_that_never_settles_is_marked(timed):
    rng = random.Random(0)
    row = timed("nat", lambda searcher, ids, now: rng.uniform(1, 20), "nat")
    assert row["noisy"] == "speedup throughput_speedup"
    assert row["speedup_low"] < 1 < row["speedup_high"]


def test_the_interval_is_students():
    rng = random.Random(0)
    ours, theirs = ([rng.uniform(1, 2) for _ in range(6)] for _ in "ab")
    logs = [math.log(b / a) for a, b in zip(ours, theirs, strict=True)]
    expected = map(math.exp, ttest_1samp(logs, 0).confidence_interval())
    assert Speedup.of(ours, theirs).bounds == pytest.approx(tuple(expected))


def test_the_fair_speed_up_is_over_the_fastest_at_that_is_as_good(tmp_path):
    # Seconds one at a time and in batches, where the baseline takes 12 and 6; then the score.
    systems = {"at": (12, 6, 30), "greedy": (8, 2, 28), "shallow": (4, 3, 27)}
    systems |= {"good": (2, 4, 28), "poor": (1, 4, 20), "best": (3, 3, 31)}
    for name, (single, batched, _) in systems.items():
        seconds = {"single": [[single] * 2, [12] * 2], "batched": [[batched] * 2, [6] * 2]}
        write_json(tmp_path / name, seconds | {"method": {"sentences": 1}})
    rows = table(
        tmp_path,
        {name: tmp_path / name for name in systems},
        {name: score for name, (*_, score) in systems.items()},
        autoregressive=["at", "greedy", "shallow"],
    )
    columns = ["rival", "fair_speedup", "throughput_rival", "throughput_fair_speedup"]
    assert {name: [row[c] for c in columns] for name, row in rows.items()} == {
        "at": ["at", 1, "at", 1],
        "greedy": ["greedy", 1, "greedy", 1],
        "shallow": ["shallow", 1, "greedy", 0.6667],
        "good": ["greedy", 4, "greedy", 0.5],
        "poor": ["shallow", 4, "greedy", 0.5],
        "best": ["", None, "", None],
    }
    # While an AT is missing, nobody knows which is the fastest.
    scores = {name: score for name, (*_, score) in systems.items()}
    rows = table(tmp_path, {"at": tmp_path / "at"}, scores, autoregressive=["at", "greedy"])
    assert [rows["at"][column] for column in columns] == ["", None, "", None]


@pytest.mark.parametrize("name", ["default", "multi30k", "wmt16-en-ro", "wmt21-de-en"])
def test_studies_that_compare_speeds_time_at_with_greedy_and_beam_search(name):
    study = load_study(ROOT / f"config/{name}.yaml")
    timed = (study.systems[system] for system, _ in Plan(study).timed())
    assert {system.decode["beam"] == 1 for system in timed if system.method == "at"} == {
        True,
        False,
    }


@pytest.mark.parametrize("seed", range(20))
def test_a_wait_for_the_core_never_counts_wherever_it_falls(monkeypatch, seed):
    chance, now = random.Random(seed), SimpleNamespace(wall=0.0, waited=0.0)

    def reading(name):
        value = getattr(now, name)
        if chance.random() < 0.3:  # another program takes the core right after this reading
            now.wall, now.waited = now.wall + 4, now.waited + 4
        return value

    def work(block):
        now.wall += 1

    clocks = SimpleNamespace(perf_counter=lambda: reading("wall"), thread_time=lambda: 0.0)
    monkeypatch.setattr("natlab.engine.timing.time", clocks)
    monkeypatch.setattr(Stopwatch, "_waited", lambda self: reading("waited"))
    assert [Stopwatch(one_thread=True)(work, []) for _ in range(20)] == [1] * 20
