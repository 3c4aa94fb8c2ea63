"""`natlab.load` and `natlab export`."""

import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import ctranslate2
import pytest
import tiny
from studies import ROOT

import natlab
from natlab import cli
from natlab.data.codec import Codec, Languages, write_vocabulary
from natlab.data.learn import write_codec
from natlab.data.options import TextOptions
from natlab.data.vocabulary import Vocabulary
from natlab.engine.saved import save_model
from natlab.errors import UserError
from natlab.files import write_json
from natlab.methods import find_method

LINES = [" ".join("abcdefghi."[n % 10] for n in row) for row in tiny.sentences(20, 2, 7)]
ODD_LINES = ["L’eau (froide), à 10:30.", "“Søren” 👍🏽", "<0x41> <unk> \0 \ufeffa"]


@pytest.fixture
def saved(codec, tmp_path):
    def save(model, name="model"):
        save_model(tmp_path / name, deepcopy(model).float(), codec, {})
        return tmp_path / name

    return save


@pytest.fixture
def export(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["natlab", "export", *map(str, words)])
        return cli.main(), capsys.readouterr().err

    return run


def test_a_line_gives_a_line_and_lines_a_list(saved, half_trained, codec):
    model = natlab.load(str(saved(half_trained)), eager=True)
    found = model.translate(LINES, beam=2)
    ids = tiny.translate(half_trained, list(map(codec.encode, LINES)), beam=2)
    assert found == [codec.target.join(codec.vocabulary.tokens(row)) for row in ids]
    assert model.translate(LINES[3], beam=2) == found[3]
    assert (
        model.translate(iter(LINES), batch_size=3, beam=2)
        == found
        != model.translate(LINES, beam=1)
    )
    assert (model.translate([]), model.translate(""), model.translate([" "])) == ([], "", [""])
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda line: model.translate(line, beam=2), LINES)) == found


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda model: model.translate("a", baem=1), "Did you mean 'beam'"),
        (lambda model: model.translate("a", batch_size=0), "at least 1"),
        (lambda model: model.translate(["a", None]), "Line 2 must be text"),
        (lambda model: model.split("a", side="left"), "'source' or 'target'"),
        (lambda model: model.join(["zebra "]), "'zebra ' is not one of"),
    ],
)
def test_wrong_calls_are_refused(saved, half_trained, call, message):
    with pytest.raises(UserError, match=message):
        call(natlab.load(saved(half_trained)))


def test_split_and_join_undo_each_other(saved, half_trained):
    model = natlab.load(saved(half_trained))
    assert model.split("Zab c.") == ["<unk>", "a", "b ", "c", ". "]
    assert model.join(model.split("bad cab.", side="target")) == "bad cab."


def test_a_piece_that_looks_special_keeps_its_own_name(codec, tmp_path):
    codec.save(tmp_path)
    languages = Languages(source="de", target="en")
    write_vocabulary(tmp_path / "vocabulary.json", languages, Vocabulary(["<s>", "<s> "]))
    assert len(Codec(tmp_path).spelt) == 8


def test_a_system_searches_as_in_its_study(saved, half_trained, tmp_path):
    plain = natlab.load(saved(half_trained), eager=True)
    systems = saved(half_trained, "s/systems/at/model").parents[1]
    saved(half_trained, "s/systems/at@width=1/model")
    write_json(systems / "at/tuning.json", {"chosen": {"length_penalty": 0}})
    study = {"systems": {"at": {"decode": {"beam": 3}, "tune": {"length_penalty": [0, 9]}}}}
    study["sweeps"] = {"width": {"system": "at", "key": "beam", "points": [["at@width=1", 1]]}}
    write_json(tmp_path / "s/study.json", study | {"inference": {"precision": "auto"}})

    expected = plain.translate(LINES, beam=3, length_penalty=0)
    assert expected != plain.translate(LINES, beam=3) and expected != plain.translate(LINES, beam=1)
    for folder in ("at", "at/model"):
        assert natlab.load(systems / folder, eager=True).translate(LINES) == expected
    assert natlab.load(systems / "at@width=1", eager=True).translate(LINES) == plain.translate(
        LINES, beam=1
    )


def test_loading_and_translating_change_nothing_in_the_process(saved, half_trained):
    script = """
import gc, logging, os, signal, sys, threading, torch, natlab
def facts():
    return (sorted(os.environ), hash(tuple(sorted(os.environ.items()))),
            torch.get_rng_state().tolist(), torch.get_num_threads(),
            gc.isenabled(), torch.is_grad_enabled(), sys.float_info.min / 2,
            list(logging.root.handlers), logging.root.manager.disable, threading.active_count(),
            [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)])
os.environ.pop("KMP_INIT_AT_FORK", None)  # an import in the tests' own process may have set it
before = facts()
model = natlab.load(sys.argv[1])
with torch.inference_mode(), torch.autocast("cpu"):
    model.translate(["a b c"] * 60 + ["a " * 40], beam=1)
    model.nbest("a b"), model.score("a b", "b a"), model.trace("a b")
assert model.translator(1, {"beam": 1}).searcher.route.name == "ONNX Runtime"
assert "onnxscript" not in sys.modules
assert facts() == before, [(a, b) for a, b in zip(facts(), before) if a != b]
"""
    done = subprocess.run([sys.executable, "-c", script, saved(half_trained)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize(
    "shape", [None, tiny.MODERN, {"norm": "post", "activation": "gelu", "positions": "learned"}]
)
def test_ctranslate2_gives_the_same_greedy_output(saved, half_trained, export, tmp_path, shape):
    folder = saved(tiny.restless("at", tiny.VOCABULARY, shape) if shape else half_trained)
    assert export(folder, "--to", "ctranslate2", tmp_path / "out") == (0, "")
    model, theirs = natlab.load(folder, eager=True), ctranslate2.Translator(str(tmp_path / "out"))
    found = []
    for pieces in map(model.split, [*LINES, "a Z b"]):
        limit = 2 * (len(pieces) + 2) + 9
        (result,) = theirs.translate_batch([pieces], beam_size=1, max_decoding_length=limit)
        found.append(model.join(result.hypotheses[0]))
    assert found == model.translate([*LINES, "a Z b"], beam=1) and len(set(found)) > 10


def with_bytes(tmp_path, tokeniser):
    """Saves an untrained AT as `model`. It writes many bytes."""
    lines = ODD_LINES
    languages = Languages(source="fr", target="fr", text=TextOptions(tokeniser=tokeniser))
    counts = Counter(languages.tokenisers()[0].split(f"{lines[0]} {lines[2]}") * 2)
    write_codec(tmp_path / "data", counts, languages, 20)
    codec = Codec(tmp_path / "data")
    save_model(tmp_path / "model", tiny.restless("at", len(codec.vocabulary)), codec, {})
    return codec


def documented_script():
    page = (ROOT / "docs/translating.md").read_text()
    script = next(part for part in page.split("```") if "import onnxruntime" in part)
    exec(script.removeprefix("python"), names := {})
    return names["translate"]


@pytest.mark.parametrize(
    "tokeniser", ["exact", pytest.param("sentencepiece", marks=pytest.mark.slow)]
)
def test_a_model_with_bytes_is_saved_loaded_and_exported(export, tmp_path, tokeniser, monkeypatch):
    lines, codec = ODD_LINES, with_bytes(tmp_path, tokeniser)
    model = natlab.load(tmp_path / "model", eager=True)
    assert [model.join(model.split(line)) for line in lines] == lines

    assert export(tmp_path / "model", "--to", "ctranslate2", tmp_path / "out") == (0, "")
    assert Codec(tmp_path / "out").digest() == codec.digest()
    theirs = ctranslate2.Translator(str(tmp_path / "out"))
    for line in lines:
        pieces = model.split(line)
        limit = min(2 * len(pieces) + 13, 62)
        (result,) = theirs.translate_batch([pieces], beam_size=1, max_decoding_length=limit)
        assert model.join(result.hypotheses[0]) == model.translate(line, beam=1) != ""

    monkeypatch.chdir(tmp_path)
    assert export("model", "--to", "onnx", "exported", "--set", "beam=1") == (0, "")
    found = map(documented_script(), map(model.split, lines))
    assert list(map(model.join, found)) == model.translate(lines, beam=1)


def test_reading_and_translating_need_only_the_models_own_tokeniser(saved, half_trained, tmp_path):
    """As on a GPU node that has little but PyTorch."""
    script = """
import sys
sys.modules.update(dict.fromkeys(["langcodes", "sentencepiece", "py3langid", "subword_nmt"]))
import natlab.data.read, natlab.engine.train
from pathlib import Path
from natlab.engine.device import choose_runtime
from natlab.engine.options import InferenceOptions
from natlab.translators import load_folder
for folder in map(Path, sys.argv[1:]):
    loaded = load_folder(folder, InferenceOptions(), choose_runtime("cpu", False))
    assert next(loaded.translator({})(["a b c"])).text
"""
    with_bytes(tmp_path, "exact")
    folders = tmp_path / "model", saved(half_trained, "moses")
    done = subprocess.run([sys.executable, "-c", script, *folders], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("name", ["at", pytest.param("dat", marks=pytest.mark.slow)])
def test_onnx_runs_by_the_documented_script(saved, export, tmp_path, name, monkeypatch):
    folder = saved(tiny.restless(name, tiny.VOCABULARY))
    monkeypatch.chdir(tmp_path)
    assert export(folder, "--to", "onnx", "exported") == (0, "")
    model, translate = natlab.load(folder, eager=True), documented_script()
    assert [model.join(translate(model.split(x))) for x in LINES] == model.translate(LINES)
    assert json.loads((tmp_path / "exported/search.json").read_text())["format"] == 1


@pytest.mark.slow
def test_a_search_that_ends_in_python_is_not_exported_as_another(saved, export, tmp_path):
    status, error = export(
        saved(tiny.model("ctc")), "--to", "onnx", tmp_path / "a", "--set", "beam=2"
    )
    assert status == 1 and "chooses its words in Python" in error


@pytest.mark.slow
def test_a_users_model_with_plain_options_outlives_a_change_of_folder(codec, tmp_path, monkeypatch):
    code = "from dataclasses import dataclass\nfrom natlab.methods import nat\n@dataclass\n"
    code += "class D:\n length_beam: int\n merge_repeats: bool = False\n"
    (tmp_path / "mine.py").write_text(code + "class Mine(nat.Nat): Decode = D")
    plan = replace(tiny.blueprint("nat"), method=find_method(str(tmp_path / "mine.py")))
    save_model(tmp_path / "model", plan.build(), codec, {})
    monkeypatch.chdir(tmp_path)
    model = natlab.load("model", trust_code=True)
    monkeypatch.chdir("/")
    assert model.translate(LINES * 3, length_beam=2)[:20] == natlab.load(
        tmp_path / "model", eager=True
    ).translate(LINES, length_beam=2)
    assert model.translator(1, {"length_beam": 2}).searcher.route.name == "ONNX Runtime"


def test_what_cannot_be_exported_is_refused_and_nothing_is_lost(saved, export, tmp_path):
    folder = saved(tiny.model("nat"))
    status, error = export(folder, "--to", "ctranslate2", tmp_path / "out")
    assert status == 1 and "--to onnx" in error and list(tmp_path.iterdir()) == [folder]
    assert "not an empty folder" in export(folder, "--to", "onnx", folder)[1]
    assert natlab.load(folder).translate("a b")
