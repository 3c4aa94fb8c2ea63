"""The report's plots, with as many systems as a large study has."""

import random
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from natlab.publish import labels, overview, summary
from natlab.publish.canvas import LINE
from natlab.publish.page import linked
from natlab.publish.plots import OF_SYSTEM, Plotter, colour
from natlab.publish.tradeoff import front
from natlab.publish.training import validation_plots

NAMES = [f"{kind}-{n}" for kind in ("at", "cmlm-kd", "levenshtein-kd") for n in range(10)]


@pytest.mark.parametrize("lower", [False, True])
def test_the_front_is_what_nothing_beats_in_both(lower):
    draw, sign = random.Random(0), -1 if lower else 1
    for _ in range(200):
        points = {name: (draw.randrange(6), draw.randrange(6)) for name in NAMES[:9]}
        unbeaten = {
            name
            for name, (x, y) in points.items()
            if not any(
                a >= x and sign * b >= sign * y and (a, b) != (x, y) for a, b in points.values()
            )
        }
        found = front(points, lower)
        assert set(found) == unbeaten and found == sorted(found, key=lambda name: points[name][0])


def test_the_sentence_on_a_long_front_ends_with_the_fastest(monkeypatch):
    monkeypatch.setattr(summary, "timed", lambda *_: {s: (n, -n) for n, s in enumerate(NAMES[:10])})
    prose = summary._front(SimpleNamespace(lower_is_better=lambda _: False), "test", "bleu")
    assert "at-7, at-8 and at-9, both" in linked(*prose).text


def test_no_two_systems_share_a_colour():
    assert len({colour(number) for number in range(100)}) == 100


@pytest.mark.parametrize("seed", range(3))
def test_each_name_is_tied_to_its_own_dot_and_covers_nothing(seed):
    draw = random.Random(seed)
    points = {name: (draw.lognormvariate(0.7, 0.6), draw.gauss(30, 4)) for name in NAMES}
    figure = Plotter(NAMES).labelled(points, "Speed-up", "BLEU", front(points))
    boxes = {t.get_text(): t.get_window_extent() for t in figure.texts if t.get_text() in points}
    spots = {name: figure.axes[0].transData.transform(point) for name, point in points.items()}
    assert len(boxes) == 30 and not any(a.overlaps(b) for a, b in combinations(boxes.values(), 2))
    assert not any(box.contains(*spot) for box in boxes.values() for spot in spots.values())
    for tie in figure.artists:
        name = tie.get_gid().removeprefix(OF_SYSTEM)
        start, end = figure.transFigure.transform(tie.get_xydata())
        assert start == pytest.approx(spots[name]) and boxes.pop(name).padded(3).contains(*end)
    assert not boxes


def test_stacked_names_keep_their_order_and_their_distance():
    draw = np.random.default_rng(0)
    for _ in range(100):
        wanted = draw.normal(draw.uniform(0, 300), draw.uniform(0, 80), 30)
        heights = np.array(labels.stacked(list(wanted), 0, 300))[wanted.argsort()]
        assert np.diff(heights).min() > LINE - 1e-6 and heights[0] >= 0 and heights[-1] < 300.001
    assert labels.stacked([50, 10], 0, 100) == [50, 10]


def test_target_lengths_are_plotted_as_counts_and_as_shares():
    row = {"corpus": "train", "pieces": 3, "sentences": 5, "share_shorter": 0.0}
    results = SimpleNamespace(journals={}, table=lambda name, side: [row])
    titles = [plot.title for plot in overview._data(results, Plotter(["one"]))]
    assert titles == ["Target lengths", "Targets shorter than each length"]


def test_validation_is_plotted_against_time_where_all_of_it_was_recorded():
    def journal(*seconds):
        return [
            {"event": "validation", "update": 10 * n, "bleu": n} | ({"seconds": s} if s else {})
            for n, s in enumerate(seconds, 1)
        ]

    journals = {"new": journal(90, 180), "old": journal(None, None), "resumed": journal(None, 5)}
    by_time, by_update = validation_plots(journals, Plotter(list(journals)))
    assert [line.get_xydata().tolist() for line in by_time.figure.axes[0].lines] == [
        [[1.5, 1], [3, 2]]
    ]
    assert "Training time, minutes" in [text.get_text() for text in by_time.figure.texts]
    assert "old and resumed" in by_time.note and len(by_update.figure.axes[0].lines) == 3
    (alone,) = validation_plots({"old": journals["old"]}, Plotter(["old"]))
    assert alone.figure.axes[0].lines[0].get_xydata().tolist() == [[10, 1], [20, 2]]


@pytest.mark.parametrize(
    "devices, label, seconds",
    [
        (["cpu (x86_64, 1 threads)"] * 2, "CPU seconds", 30),
        (["cpu (x86_64, 1 threads)", "NVIDIA H100"], "seconds", 90),
        (["2 x cpu (x86_64, 1 threads)"], "seconds", 90),
    ],
)
def test_the_time_is_the_cpus_own_where_every_training_ran_on_one(devices, label, seconds):
    def journal(*devices):
        begun = [{"event": "resumed", "update": 0, "device": device} for device in devices]
        spent = {"seconds": 90, "cpu_seconds": 30}
        return [*begun, {"event": "validation", "update": 10, "bleu": 1, **spent}]

    journals = {"one": journal("cpu (x86_64, 4 threads)"), "other": journal(*devices)}
    figure = next(validation_plots(journals, Plotter(list(journals)))).figure
    assert [line.get_xydata().tolist() for line in figure.axes[0].lines] == [[[seconds, 1]]] * 2
    assert f"Training time, {label}" in [text.get_text() for text in figure.texts]
