"""Reranking the candidates of drafts other than DAT, whose own are in test_repeats.py."""

import pytest
import tiny
import torch
from inline import made

from natlab.methods import find_method, parents_for
from natlab.search.repeats import count_repeats


def finished(search, start, step):
    state, steps = start(search), 0
    while "done" in state and not state["done"].all():
        state = step(state, search, steps := steps + 1)
    return state


@pytest.mark.parametrize(
    "name, own",
    [
        ("nat", {"length_beam": 4, "merge_repeats": False}),
        ("crf", {"length_beam": 4, "merge_repeats": False}),
        ("cmlm", {"length_beam": 4, "merge_repeats": True, "iterations": 3}),
        ("fertility", {"candidates": 4, "merge_repeats": True}),
        ("ctc", {"beam": 4}),
    ],
)
@torch.no_grad()
def test_one_batch_scores_each_candidate_as_it_would_be_alone(name, own):
    draft, judge = (tiny.restless(n, tiny.VOCABULARY).double() for n in (name, "at"))
    model, sources = tiny.assembled("rerank", draft=draft, judge=judge), tiny.sentences(4, 2, 7)
    keys = {"candidates": 4, "iterations": 3, "length_penalty": 0.8}
    keys["merge_repeats"] = own.get("merge_repeats", True)
    decode = model.Decode(**keys)
    state = finished(decode, lambda d: model.start(tiny.padded(sources), d), model.step)
    strings, scores = model.ranked(state, decode)
    winners = tiny.translate(model, sources, **keys)

    for row, source in enumerate(sources):
        search, expected = draft.Decode(**own), {}
        alone = finished(
            search, lambda d, s=source: draft.start_candidates(tiny.padded([s]), d), draft.step
        )
        for ids, drafted in draft.candidates(alone, search, 4)[0]:
            mean = float(judge.loss(tiny.batch([(source, ids)], smoothing=0))["loss"])
            total = -0.7 * mean * (len(ids) + 1) + 0.3 * drafted - 2 * count_repeats(ids)
            expected[tuple(ids)] = total / (len(ids) + 1) ** 0.8
        found = zip(strings[row], scores[row].tolist(), strict=True)
        assert {tuple(string[1:-1]): score for string, score in found} == pytest.approx(expected)
        assert tuple(winners[row]) == max(expected, key=expected.get)
    assert scores.shape[1] > 1


def test_a_draft_must_have_candidates():
    drafts = set(parents_for(find_method("rerank"), "draft"))
    assert drafts >= {"nat", "cmlm", "ctc", "dat", "fertility"}
    assert drafts.isdisjoint({"arf", "verify", "rerank"})


def test_an_at_that_judges_its_own_beam_agrees_with_it(half_trained):
    model, sources = (
        tiny.assembled("rerank", draft=half_trained, judge=half_trained),
        tiny.sentences(9),
    )
    found = tiny.translate(model, sources, candidates=3, repeat_penalty=0)
    assert found == tiny.translate(half_trained, sources, beam=3)


@pytest.mark.slow
def test_a_study_reranks_fertilities_and_a_tuned_layerwise_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layerwise = {"options": {"dslp": True}}
    systems = {
        "at": {"method": "at"},
        "fertility": {"method": "fertility"},
        "nat": {"method": "nat", **layerwise},
        "oaxe": {"method": "oaxe", "parents": {"init": "nat"}, **layerwise},
    }
    for draft in ("fertility", "oaxe"):
        systems[f"{draft}-judged"] = {
            "method": "rerank",
            "parents": {"draft": draft, "judge": "at"},
        }
    study = {"name": "s", "source": "qaa", "target": "qab", "systems": systems, "speed": False}
    study |= {"train": {"synthetic": 100}, "valid": {"synthetic": 8}, "filter": {"language": False}}
    study |= {"tests": {"test": {"synthetic": 8}}, "bpe": {"merges": 100}}
    made(study | {"model": tiny.SHAPE | {"max_length": 64}, "training": {"updates": 3}})
    for name in systems:
        text = (tmp_path / "results/s/systems" / name / "translations/test.txt").read_text()
        assert text.count("\n") == 8
