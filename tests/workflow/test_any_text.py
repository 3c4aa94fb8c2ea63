"""Text comes out of a whole study as it went in."""

import json
import shutil

import pytest
from inline import made
from studies import Folder

from natlab.data.read import read_lines
from natlab.files import read_json
from natlab.tables import read_table

PAIRS = [
    ("The water is cold.", "L’eau est froide, n’est-ce pas ?"),
    ("Close the gate, he said.", "« Ferme la porte ! » a-t-il dit."),
    ("It leaves at half past ten.", "Il part à 10:30 (à 90 km/h)."),
    ("See the site.", "Voir https://example.org/a?b=1 aujourd’hui…"),
    ("That is twenty euros a day.", "C'est 20 € par jour 👍🏽"),
]


@pytest.mark.slow
@pytest.mark.parametrize("tokeniser", [None, "sentencepiece"])
def test_a_model_that_memorises_french_scores_100(tmp_path, tokeniser):
    folder = Folder(tmp_path)
    text = folder.corpus("french", PAIRS)
    folder.study |= {"source": "en", "target": "fr", "train": text, "valid": text}
    folder.study |= {"tests": {"test": text}, "capture": False, "shards": 1}
    folder.study["filter"] |= {"held_out": False}
    folder.study["training"] |= {"updates": 150, "validate_every": 150, "lr": 0.01}
    folder.study["model"] |= {"dropout": 0}
    if tokeniser:
        folder.study |= {"text": {"tokeniser": tokeniser}, "inference": {"shortlist": 5}}
        folder.study["systems"]["student"] = {"method": "at", "distil_from": "at"}
    folder.run()
    for system in folder.study["systems"]:
        assert list(read_lines(folder.translation(system))) == [french for _, french in PAIRS]
        assert folder.scores()[system, "test", "bleu"][0] == 100
    assert "modern preset" in (folder.results / "report.html").read_text("utf-8")
    if tokeniser:  # now as a user's own file, beside a model that has it within
        shutil.copy(folder.results / "data/sentencepiece.model", tmp_path / "mine.model")
        shutil.copytree(folder.results / "systems/at/model", tmp_path / "brought")
        folder.study["bpe"] = {"codes": "mine.model"}
        folder.study["systems"]["brought"] = {"trained": "brought"}
        folder.run()
        assert folder.scores()["brought", "test", "bleu"][0] == 100
        assert len(list(folder.results.glob("store/training/*"))) == 1


CORRECTIONS = [
    ("اين كتاب خيلي خوب است؟", "این کتاب خیلی خوب است؟"),
    ("من به خانه می روم .", "من به خانه می\u200cروم."),
    ("او گفت : سلام دوست من", "او گفت: «سلام، دوست من!» 👍🏽"),
    ("امروز هوا سرد است.", "امروز هوا سرد است."),
    ("این نشانه ها متن هستند ▁ @@ <unk>", "این نشانه\u200cها متن هستند: ▁ \uffed @@ <unk> <0xC3>"),
]


@pytest.mark.slow
def test_correcting_persian_needs_no_filter_turned_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Folder(tmp_path)
    text, study = folder.corpus("persian", CORRECTIONS), folder.study
    study |= {"source": "fa", "target": "fa", "train": text, "valid": text, "tests": {"test": text}}
    study |= {"filter": {"held_out": False}, "metrics": ["rouge", "bleu"], "capture": False}
    study["training"] |= {"updates": 150, "validate_every": 150, "lr": 0.01}
    study["model"] |= {"dropout": 0}
    study["systems"]["dat"] = {"method": "dat", "decode": {"save_graph": True}}
    made(study)

    assert read_json(folder.results / "data/corpora/train/filter.json")["kept"] == len(CORRECTIONS)
    assert list(read_lines(folder.translation("at"))) == [right for _, right in CORRECTIONS]
    assert [folder.scores()["at", "test", metric][0] for metric in study["metrics"]] == [100, 100]
    health = read_table(folder.results / "health.tsv")
    assert {row["check"] for row in health if row["system"] == "at" and row["count"]} <= {
        "identical"
    }
    (graph,) = json.loads(next(read_lines(folder.results / "systems/dat/details/test.jsonl")))
    assert "\uffed؟ " in [graph["tokens"][vertex][0] for vertex in graph["path"]]
