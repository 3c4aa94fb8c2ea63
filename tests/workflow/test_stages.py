"""Jobs called directly, from a user's text to a model and its scores."""

import json
import subprocess
import sys

import pytest
import tiny
import torch
from inline import made
from studies import ROOT, Folder

from natlab.data.bpe import Bpe
from natlab.data.codec import CODES, Codec
from natlab.data.read import read_own_tsv
from natlab.data.synthetic import generate
from natlab.engine.journal import read_journal, select
from natlab.engine.train import Trainer
from natlab.evaluation.measure import load_measures
from natlab.evaluation.surface import Scorer
from natlab.files import digest
from natlab.publish import training
from natlab.publish.results import Results


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test
    folder = Folder(tmp_path)
    folder.study |= {"train": folder.corpus("train", 20), "valid": folder.corpus("valid", 2)}
    folder.study["training"] |= {"updates": 4, "batch_tokens": 64, "checkpoint_seconds": 0}
    folder.study |= {"bpe": {"merges": 30}, "shards": 1, "preset": "classic"}
    return folder


def prepare(folder):
    return made(folder.study, "results/tiny/data/corpora/train/corpus.json").study


def trained(folder):
    return made(folder.study, "results/tiny/systems/at/model").layout


def crash(folder, monkeypatch):
    """In the third update, with the second saved."""
    update = Trainer.update
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(Trainer, "update", lambda t: 1 / (2 - t.progress.update) and update(t))
        trained(folder)


def resumed(folder):
    return [event["update"] for event in select(read_journal(folder.journal("at")), "resumed")]


def test_odd_line_breaks_keep_pairs_aligned_through_bpe_and_back(folder):
    breaks = ["\u2028", "\u2029", "\x85", "\r", "\x0b", "\x0c", "\x1c"]
    pairs = [(f"ab{odd}ab {n}", f"{n} cd{odd}cd\r") for n, odd in enumerate(breaks)]
    folder.study["train"] = folder.corpus("train", pairs)
    layout = prepare(folder).layout
    codec, rows = Codec(layout.data), read_own_tsv(layout.corpus("train").shard("text", 0))
    assert Bpe(layout.data / CODES).ranks
    assert [[codec.vocabulary.tokens(codec.encode(side)) for side in row] for row in rows] == [
        [["ab", "ab", str(n)], [str(n), "cd", "cd"]] for n in range(len(breaks))
    ]


def test_a_requeued_job_resumes(folder, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    crash(folder, monkeypatch)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    monkeypatch.setenv("SLURMD_NODENAME", "another")
    store, weights = trained(folder).store, folder.weights("at")
    assert resumed(folder) == [2]
    store.rename("put aside")
    trained(folder)
    assert not resumed(folder) and folder.weights("at") == weights


@pytest.mark.parametrize("change", ["order of the corpus", "validation set", "model"])
def test_an_interrupted_training_starts_afresh_after_a_change(folder, monkeypatch, change):
    crash(folder, monkeypatch)
    if change == "order of the corpus":  # the codes and the vocabulary stay as they are
        folder.corpus("train", generate("train", 20, 1)[::-1])
    elif change == "validation set":
        folder.corpus("valid", 3)
    else:  # the old weights would still fit
        folder.study["model"]["dropout"] = 0.2
    layout = trained(folder)
    assert not resumed(folder) and len(list(layout.store.glob("training/*"))) == 2


def test_results_give_the_effective_batch_size_hashes_and_versions(folder):
    folder.study["training"]["accumulate"] = 3
    layout = trained(folder)
    results = Results(layout.settings)
    facts = results.facts("at")
    assert set(facts["hashes"]) == {"train", "valid", "bpe"}
    assert facts["hashes"]["valid"] == digest(layout.valid)
    assert facts["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
    assert {"natlab", "sacrebleu"} <= set(facts["versions"])

    class NoPlots:
        lines = multiples = lambda *_: None

    *_, table = training.training(results, NoPlots())
    assert dict(zip(table.header, table.rows[0], strict=True))["Tokens an update"].text == "192"


def test_validation_and_test_bleu_both_split_chinese(folder, monkeypatch):
    pairs = [(f"He has {n} dogs here.", f"他在这里有{n}只狗。") for n in range(12)]
    folder.study |= {"source": "en", "target": "zh", "train": folder.corpus("train", pairs[2:])}
    folder.study["valid"] = folder.corpus("valid", pairs[:2])
    score, signatures = Scorer.__call__, []

    def spy(scorer, lines):
        signatures.append((found := score(scorer, lines)).signature)
        return found

    monkeypatch.setattr(Scorer, "__call__", spy)
    layout = trained(folder)
    assert signatures and all("|tok:zh|" in signature for signature in signatures)

    made(folder.study, result := layout.system("at").result("bleu", "test"))
    assert "|tok:zh|" in load_measures([result])["at", "test", "bleu"].signature


BARE = """
import json, pathlib, sys
sys.modules.update(dict.fromkeys(["triton", "mlflow", "torch.utils.cpp_extension"]))
import natlab.stages.train, natlab.stages.worker, tiny, torch
torch.set_num_threads(1)
found = {}
for name in tiny.TRAINED:
    model = tiny.trainer(pathlib.Path(name), tiny.blueprint(name), tiny.pairs(4), updates=1).run()
    found[name] = len(tiny.translate(model, [[7, 8]]))
print(json.dumps(found))
"""


def test_every_method_trains_with_no_compiler_no_gpu_and_no_tracking_client(tmp_path):
    """Without MLflow's client, a training has no way to wait for a server."""
    environment = {"PATH": str(tmp_path), "PYTHONPATH": str(ROOT / "tests")}
    environment["CUDA_VISIBLE_DEVICES"] = ""
    output = subprocess.check_output([sys.executable, "-c", BARE], cwd=tmp_path, env=environment)
    assert json.loads(output) == dict.fromkeys(tiny.TRAINED, 1)
