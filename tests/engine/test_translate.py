import io
import random
import signal
import subprocess
import sys
from itertools import chain
from select import select
from subprocess import PIPE

import pytest
import tiny
import torch
from studies import BIN

from natlab import cli
from natlab.data.arriving import as_they_arrive
from natlab.engine.decode import Searcher
from natlab.engine.saved import save_model
from natlab.engine.translate import ModelTranslator, split_long
from natlab.files import read_json, write_json


def lines(count):
    rng = random.Random(0)
    words = lambda: " ".join(rng.choices("abcdefghi", k=rng.randint(1, 9)))  # noqa: E731
    return [rng.choice(["", " "]) if rng.random() < 0.25 else words() for _ in range(count)]


@pytest.fixture
def translator(half_trained, codec):
    return ModelTranslator(Searcher(half_trained, half_trained.Decode(), tiny.CPU, 7), codec)


def test_line_i_belongs_to_line_i_and_blanks_stay_blank(translator):
    together = [line.text for line in translator(lines(40), ahead=25)]
    assert together == [next(translator([line])).text for line in lines(40)]
    assert [bool(text) for text in together] == [bool(line.strip()) for line in lines(40)]
    assert len(set(together)) > 10


def test_an_overlong_line_is_translated_in_parts_and_named(translator, caplog):
    sentences = ["a b c d e f g h i ."] * 2 + ["i h g f e d ."]
    found = [line.text for line in translator(["a", "b", " ".join(sentences), "c", "d"])]
    assert len(found) == 5
    assert found[2].replace(" ", "") == "".join(t.text for t in translator(sentences)).replace(
        " ", ""
    )
    assert "Line 3 has 27 pieces" in caplog.text


def test_an_endless_word_is_copied_and_named(translator, caplog):
    word = "abcde" * 20_000
    before, after, alone, among = (t.text for t in translator(["a b", "c", word, f"a b {word} c"]))
    assert alone == word and among == f"{before} {word} {after}"
    assert "Line 3 has a word of over 5,000 characters" in caplog.text


@pytest.mark.parametrize("seed", range(20))
def test_splitting_loses_nothing(codec, seed):
    rng = random.Random(seed)
    ids = codec.ids("".join(rng.choices("ab.", k=rng.choice([1, 1, 3, 15]))) for _ in range(30))
    parts = split_long(ids, 10, codec.vocabulary)
    assert [index for part in parts for index in part] == ids
    assert all(0 < len(part) <= 10 for part in parts)


@pytest.fixture
def model(half_trained, codec, tmp_path):
    save_model(tmp_path / "my model", half_trained, codec, {})
    return tmp_path / "my model"


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*words, given=b"a b\n"):
        monkeypatch.setattr(sys, "argv", ["natlab", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
        return cli.main(), *capsys.readouterr()

    yield run
    torch.set_flush_denormal(False)


def test_the_command_is_the_same_code(command, model, translator):
    given = ("\ufeff" + "\r\n".join(lines(20)) + "\r\n").encode()
    flags = ["--device", "cpu", "--batch-size", 3, "--set", "beam=2", "length_penalty=0.5"]
    expected = translator.using({"beam": 2, "length_penalty": 0.5})(lines(20))
    assert command("translate", model, *flags, given=given) == (
        0,
        "".join(f"{t.text}\n" for t in expected),
        "",
    )


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--set", "iterations=9"], "--set.iterations: unknown key"),
        (["--set", "baem=1"], "Did you mean 'beam'?"),
        (["--set", "beam=0"], "beam must be between"),
        (["--set", "beam"], "key=value"),
        (["--batch-size", "0"], "at least 1"),
        (["--device", "cuda:99"], "needs the GPU"),
        (["--device", "tpu"], "Unknown device"),
    ],
)
def test_wrong_options_are_refused(command, model, flags, message):
    status, out, error = command("translate", model, *flags)
    assert (status, out) == (1, "") and message in error


def test_invalid_input_names_its_line_and_loses_none_before_it(command, model):
    status, out, error = command("translate", model, given=b"a b\nc\nd e\n\xff\nf\n")
    assert status == 1 and "standard input, line 4: not valid" in error
    assert out == command("translate", model, given=b"a b\nc\nd e\n")[1] and out.count("\n") == 3


def test_a_pipe_is_answered_as_lines_arrive(model, translator):
    words = [BIN / "natlab", "translate", model, "--eager", "--device", "cpu"]
    with subprocess.Popen(words, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0) as process:
        for line in ["a b c", "", "d e"]:
            process.stdin.write(f"{line}\n".encode())
            assert select([process.stdout], [], [], 300)[0]
            assert process.stdout.readline().decode() == f"{next(translator([line])).text}\n"
        process.send_signal(signal.SIGINT)  # while it waits for a line
        assert (process.wait(300), process.stderr.read()) == (130, b"")


def test_a_file_goes_in_full_batches():
    given = list(map(str, range(25)))
    assert list(as_they_arrive(given, 10, None)) == [given[:10], given[10:20], given[20:]]
    assert list(chain(*as_they_arrive(given, 10, 0))) == given
    assert not list(as_they_arrive([], 10, None))


def test_a_character_that_becomes_unknown_is_named_once(translator, caplog):
    list(translator(["a", "a \u2047 b", "a € b", "Z"]))
    (message,) = caplog.messages
    assert message.startswith("Line 3") and "'€'" in message


def test_a_foreign_vocabulary_of_the_same_size_is_refused(command, model):
    stored = read_json(model / "vocabulary.json")
    write_json(model / "vocabulary.json", stored | {"pieces": stored["pieces"][::-1]})
    assert "not those that its weights were trained with" in command("translate", model)[2]


def test_damaged_and_newer_models_are_refused(command, model):
    assert "has no model.json" in command("translate", model.parent)[2]
    (model / "weights.safetensors").write_bytes((model / "weights.safetensors").read_bytes()[:999])
    assert "weights.safetensors is damaged" in command("translate", model)[2]
    write_json(model / "model.json", read_json(model / "model.json") | {"format": 99})
    assert "format version 99" in command("translate", model)[2]


def test_a_models_own_code_runs_only_once_trusted(command, model, tmp_path):
    mark, settings = tmp_path / "ran", read_json(model / "model.json")
    code = f"from natlab.methods import at\nopen({str(mark)!r}, 'w').close()\nclass M(at.At): pass"
    (model / "theirs.py").write_text(code)
    write_json(
        model / "model.json", settings | {"network": settings["network"] | {"method": "theirs.py"}}
    )
    assert "--trust-code" in command("translate", model)[2] and not mark.exists()
    assert command("translate", model, "--trust-code")[0] == 0 and mark.exists()
