"""`nbest`, `score` and `trace` of `natlab.load`, and of the command."""

import io
import math
import sys
from copy import deepcopy

import pytest
import tiny
import torch
from pytest import approx

import natlab
from natlab import cli
from natlab.engine.saved import save_model
from natlab.errors import UserError
from natlab.methods import built_in, find_method

LINES = ["a b c", "bad cab.", "", "h", "i g e c a b d f"]
LONG = "a b c d e f g h i. " * 3


@pytest.fixture
def load(codec, tmp_path):
    def load(network, name="model"):
        save_model(tmp_path / name, deepcopy(network).float(), codec, {})
        return natlab.load(tmp_path / name)

    return load


@pytest.mark.parametrize("name", built_in())
def test_every_method_answers_rightly_or_says_that_it_cannot(load, name):
    model, method = load(tiny.model(name, {"decoder_layers": 1})), find_method(name)
    lines = ["", "a b c", "h"]
    translations = model.translate(lines)
    assert model.trace("a b c")[-1] == translations[1]
    if method.has_candidates:
        assert [row[0].text for row in model.nbest(lines, 2)] == translations
    else:
        with pytest.raises(UserError, match=r"n-best list. These do: at, "):
            model.nbest(lines)
    if method.has_likelihood:
        scores = model.score(lines, ["", "c b", ""])
        assert scores[0] == 0 and scores[1] == approx(model.score("a b c", "c b"), abs=1e-4)
        assert all(-math.inf < score < 0 for score in scores[1:])
    else:
        with pytest.raises(UserError, match=r"a probability. These do: at, "):
            model.score("a", "b")


def test_an_ats_list_is_ranked_and_has_the_forced_scores(load, half_trained, codec):
    model = load(half_trained)
    lists = model.nbest(LINES, n=4, batch_size=3, beam=4, length_penalty=0)
    assert [row[0].text for row in lists] == model.translate(LINES, beam=4, length_penalty=0)
    assert lists[2] == [("", 0.0)] and model.nbest([]) == []
    assert model.nbest(LINES[0], 4, beam=4, length_penalty=0) == [
        (text, approx(score, abs=1e-4)) for text, score in lists[0]
    ]
    assert all(row == sorted(row, key=lambda one: -one.log_probability) for row in lists)

    translator = model.translator(2, {"beam": 4})
    sources = [codec.encode(line) for line in LINES if line]
    for source, row in zip(sources, translator.candidates(sources, 4), strict=True):
        ids, scores = zip(*row, strict=True)
        assert len(row) == 4 and translator.scores([source] * 4, ids) == approx(scores, abs=1e-4)


def test_an_ats_score_is_the_sum_over_its_pieces_and_its_end(load, half_trained, codec):
    source, target = (tiny.padded([codec.encode(line)]) for line in ("a b c", "c ba."))
    with torch.no_grad():
        hidden = half_trained.forced(half_trained.encode(source), target[:, :-1])
        log_probs = tiny.logits(half_trained, hidden).log_softmax(-1)
    expected = float(log_probs.gather(2, target[:, 1:, None]).sum())
    model = load(half_trained)
    assert model.score("a b c", "c ba.") == approx(expected, abs=1e-4)
    assert model.score(["", " "], ["a", ""]) == [-math.inf, 0]


def test_an_overlong_line_is_listed_in_parts(load, half_trained, caplog):
    model, part = load(half_trained), LONG[: len(LONG) // 3]
    found, (best, second) = (
        model.nbest(LONG, 3, length_penalty=0),
        model.nbest(part, 2, length_penalty=0),
    )
    assert "Line 1 is over" in caplog.text and len(found) == 3
    assert found[0] == (model.translate(LONG, length_penalty=0), approx(3 * best[1], abs=1e-3))
    assert found[1][1] == approx(2 * best[1] + second[1], abs=1e-3)


def test_a_search_too_narrow_for_the_list_says_so(load, half_trained, caplog):
    assert len(load(half_trained).nbest("a b", 3, beam=1)) == 1
    assert "found at most 1" in caplog.text


def test_a_trace_shows_each_step(load, half_trained):
    drafts = load(tiny.model("cmlm"), "cmlm").trace("a b c d e f", iterations=3, length_beam=1)
    masks = [draft.count("<mask>") for draft in drafts]
    assert len(drafts) == 3 and masks[0] > masks[1] > masks[2] == 0

    model = load(half_trained)
    drafts, blank = model.trace(["a b c d", ""], beam=1)
    assert blank == [""] and len(drafts) > 2
    assert all(drafts[-1].replace(" ", "").startswith(d.replace(" ", "")) and d for d in drafts)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda model: model.nbest("a", 0), "from 1 to 1,000, not 0"),
        (lambda model: model.nbest("a" * 6000), "Line 1 of the source has a word of over"),
        (lambda model: model.score(["a"], ["a", "b"]), "1 sources and 2 targets"),
        (lambda model: model.score(["a"], [None]), "Target 1 must be text"),
        (lambda model: model.score(["a", LONG], ["a", "b"]), "Line 2 of the source is over"),
        (lambda model: model.score("a", LONG * 2), "Line 1 of the target is over"),
        (lambda model: model.trace(LONG), "Line 1 of the source is over the model's 22 pieces"),
    ],
)
def test_wrong_calls_are_refused(load, half_trained, call, message):
    with pytest.raises(UserError, match=message):
        call(load(half_trained))


def test_the_command_lists_and_scores(load, half_trained, tmp_path, monkeypatch, capsys):
    model, file = load(half_trained), tmp_path / "targets.txt"
    monkeypatch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["natlab", "translate", str(tmp_path / "model"), *words])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a b\n\nc\n")))
        status, (out, err) = cli.main(), capsys.readouterr()
        return err if status else [line.split("\t") for line in out.splitlines()]

    lists = enumerate(model.nbest(["a b", "", "c"], 2), 1)
    assert run("--nbest", "2") == [[str(n), f"{p:.4f}", t] for n, row in lists for t, p in row]
    file.write_bytes("\ufeffb a\r\n\r\nc\r\n\r\n".encode())
    scores = model.score(["a b", "", "c"], ["b a", "", "c"])
    assert run("--score", str(file)) == [[f"{score:.4f}"] for score in scores]
    file.write_text("b a\n")
    assert "standard input has 3" in run("--score", str(file))
