"""Editing given translations, from Python and by the command."""

import io
import sys

import pytest
import tiny
import torch
from recorder import RecordedGraphs

import natlab
from natlab import cli
from natlab.engine.decode import Searcher
from natlab.engine.device import Runtime
from natlab.engine.saved import save_model
from natlab.errors import UserError

SOURCES = [[7], *tiny.sentences(10)]
DRAFTS = [[8] * 20, [], *tiny.sentences(9, seed=1)]  # the first is past the search's own limit


@pytest.fixture
def saved(codec, tmp_path):
    def save(name):
        save_model(tmp_path / name, tiny.restless(name, tiny.VOCABULARY), codec, {})
        return tmp_path / name

    return save


def edit(searcher):
    return [output.ids for output in searcher(SOURCES, drafts=DRAFTS)]


@pytest.mark.parametrize("name", ["levenshtein", "insertion"])
def test_each_source_keeps_its_draft_in_any_batch_and_when_captured(name, request):
    model = tiny.restless(name, tiny.VOCABULARY).double()
    decode = model.Decode(iterations=2)
    alone = Searcher(model, decode, tiny.CPU)
    expected = [alone([s], drafts=[d])[0].ids for s, d in zip(SOURCES, DRAFTS, strict=True)]
    assert edit(alone) == expected != tiny.translate(model, SOURCES, iterations=2)
    request.getfixturevalue("fixed_shapes")
    captured = Searcher(model, decode, Runtime(torch.device("cpu"), RecordedGraphs()), 4)
    assert [edit(captured) for _ in range(3)] == [expected] * 3


@pytest.mark.slow
def test_a_compiled_search_edits_as_pytorch_does():
    model = tiny.restless("levenshtein", tiny.VOCABULARY, modern=True, length_weight=0.1)
    expected, searcher = edit(Searcher(model, model.Decode(), tiny.CPU)), tiny.compiled(model, 4)
    assert edit(searcher) == expected and searcher.route.name == "ONNX Runtime"


def test_a_draft_that_needs_nothing_comes_back(saved):
    model, drafts = natlab.load(saved("insertion"), eager=True), ["bad cab.", "a", "fig"]
    found = model.translate(["a b", " ", "c"], draft=iter(drafts), eos_penalty=-1e4)
    assert found == ["bad cab.", "", "fig"]
    assert model.translate("a b", draft="bad cab.", eos_penalty=-1e4) == "bad cab."
    assert model.translate("a b", draft="") == model.translate("a b")
    assert model.translate([], draft=[]) == []


@pytest.mark.parametrize(
    "name, draft, message",
    [
        ("nat", ["a", "b"], "cannot edit a draft"),
        ("levenshtein", "ab", "source has 2 lines and the draft has 1"),
        ("levenshtein", ["a", None], "Draft 2 must be text"),
        ("levenshtein", ["a", "b " * 70], "Line 2 of the draft has 70 pieces, over .* 62"),
    ],
)
def test_what_cannot_be_edited_is_refused(name, draft, message, saved):
    with pytest.raises(UserError, match=message):
        natlab.load(saved(name), eager=True).translate(["a", "b"], draft=draft)


def test_the_command_reads_drafts_from_a_file(saved, tmp_path, monkeypatch, capsys):
    folder, file = saved("levenshtein"), tmp_path / "draft.txt"
    words = ["translate", str(folder), "--eager", "--draft", str(file), "--set", "iterations=1"]
    monkeypatch.setattr(sys, "argv", ["natlab", *words])

    def run():
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a b\nc\n")))
        return cli.main(), *capsys.readouterr()

    status, out, err = run()
    assert status and not out and "draft.txt" in err
    file.write_bytes("\ufeffbad cab.\r\nfig\r\n".encode())
    model = natlab.load(folder, eager=True)
    expected = model.translate(["a b", "c"], draft=["bad cab.", "fig"], iterations=1)
    assert run()[1].splitlines() == expected != model.translate(["a b", "c"], iterations=1)
