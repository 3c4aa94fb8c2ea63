"""Every evaluation through the real workflow, and the report in a real browser."""

import csv
import os
import re
import shutil
import subprocess
from statistics import fmean

import pytest
import sacrebleu
from browser import opened
from chat_server import chat_server
from paper import compiled
from selenium.webdriver.support.select import Select
from studies import ROOT, Folder

from natlab.data.read import read_lines
from natlab.data.synthetic import generate
from natlab.files import write_lines
from natlab.tables import read_table

MARKUP = '</script><img src=x onerror="document.title=1"> &amp; {{ 7*7 }} then a b c a b c'


def table(study, name, **wanted):
    return [
        row for row in read_table(study.results / f"{name}.tsv") if wanted.items() <= row.items()
    ]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = Folder(tmp_path_factory.mktemp("evaluations"))
    references = [target for _, target in generate("test", 20, 1)]
    write_lines(study.path / "theirs", [MARKUP, "", *references[2:]])
    study.study["tests"] |= {"other": {"synthetic": 10}, "blind": {"source": "my data/test.source"}}
    study.study["systems"] |= {
        "dat": {"method": "dat", "options": {"upsample": 2}, "decode": {"save_graph": True}},
        "a_b": {"outputs": {"test": "theirs", "test+delete": "my data/test.target"}},
    }
    study.study |= {
        "compare": [["a_b", "dat"]],
        "domains": ["test", "other"],
        "lengths": {"width": 8, "last": 8},
        "noise": {"kinds": ["delete"]},
        "speed": {"sentences": 5, "runs": 2},
        "sweeps": {
            "beam": {"system": "at", "vary": "decode.beam", "values": [10, 5], "test": "test"}
        },
    }
    study.output = study.run()
    return study


def test_tables_agree_with_the_scores_and_with_sacrebleu(study):
    value = {key: found[0] for key, found in study.scores().items()}
    assert {system for system, _, _ in value} == {"at", "dat", "a_b"}
    assert ("at", "blind", "repeat_2") in value and ("at", "blind", "bleu") not in value

    (mean,) = table(study, "domains", system="at", domain="(mean)", metric="chrf")
    assert mean["value"] == pytest.approx(
        fmean(value["at", t, "chrf"] for t in ("test", "other")), abs=1e-3
    )
    assert not table(study, "domains", system="a_b", domain="(mean)")
    (noise,) = table(study, "noise", system="a_b", metric="bleu")
    assert noise["drop"] == pytest.approx(value["a_b", "test", "bleu"] - 100, abs=1e-3)
    (pair,) = table(study, "significance", system="a_b", baseline="dat", test="test", metric="bleu")
    assert pair["low"] < pair["delta"] < pair["high"] and pair["p"] < 0.01
    assert [row["setting"] for row in table(study, "sweeps", metric="bleu")] == [
        "beam=10",
        "beam=5",
    ]
    (point,) = table(study, "sweeps", setting="beam=5", metric="chrf")
    assert point["value"] == value["at", "test", "chrf"] and point["speedup"] > 0
    assert table(study, "speed", system="at")[0]["speedup"] == 1
    assert (
        sum(row["sentences"] for row in table(study, "length_distribution", side="target")) == 300
    )

    rows = zip(generate("test", 20, 1), read_lines(study.path / "theirs"), strict=True)
    references, lines = zip(
        *((t, line) for (s, t), line in rows if len(s.split()) > 8), strict=True
    )
    (bucket,) = table(study, "lengths", system="a_b", metric="bleu", by="source", words="over 8")
    assert bucket["sentences"] == len(lines)
    assert bucket["value"] == pytest.approx(
        sacrebleu.corpus_bleu(lines, [references]).score, abs=1e-3
    )


def test_health_is_reported_and_stops_nothing(study):
    assert table(study, "health", system="a_b", test="test", check="empty")[0]["detail"] == "at 2"
    assert "a_b on test: empty lines (1 of 20 lines), at 2" in study.output


def test_timings_have_their_route_intervals_and_rival(study):
    rows = {row["system"]: row for row in table(study, "speed")}
    assert {row["route"] for row in rows.values()} == {"ONNX Runtime"}
    assert all(r["speedup_low"] <= r["speedup"] <= r["speedup_high"] for r in rows.values())
    assert rows["at"]["speedup_high"] == 1 and rows["at"]["rival"].startswith("at")


def test_every_table_reaches_mlflow_and_the_curves_are_easy_to_find(study):
    client, runs = study.mlflow()
    metrics = runs["at"].data.metrics | runs["dat"].data.metrics
    sections = {key.rpartition("/")[0] for key in metrics}
    assert {"bleu", "speed/test", "domains", "noise", "sweeps", "train", "valid"} <= sections
    assert len(sections) <= 12
    noisy, _ = study.scores()["at", "test+delete", "bleu"]
    assert runs["at"].data.metrics["bleu/test_delete"] == noisy
    assert not [key for key in [*metrics, *runs["at"].data.tags] if re.search(r"_\d\w_", key)]
    for folder, files in [("tables", "*.tsv"), ("export", "export/[!.]*")]:
        stored = client.list_artifacts(runs["at"].info.run_id, folder)
        assert {a.path for a in stored} == {f"{folder}/{p.name}" for p in study.results.glob(files)}


@pytest.mark.parametrize("rule", ["significance", "noise", "health"])
@pytest.mark.usefixtures("both_ways")
def test_an_analysis_reruns_alone(study, rule):
    assert set(study.jobs("-R", rule)) == {rule, "report", "publish"}


@pytest.mark.slow
def test_a_new_metric_runs_only_its_own_scoring(study):
    jobs = study.jobs("--config", "metrics=[bleu,chrf,bleu_moses]")
    assert jobs["score"] == 10 and not {"train", "translate", "speed", "repetition"} & set(jobs)


def test_exports(study, tmp_path):
    latex = (study.results / "export/scores-on-test-synthetic-data.tex").read_text()
    bleu, _ = study.scores()["a_b", "test", "bleu"]
    assert rf"a\_b & outputs only & \textbf{{{bleu:.2f}$^\uparrow$}}" in latex
    assert (study.results / "export/quality-against-speed.pdf").read_bytes().startswith(b"%PDF")
    assert f"{bleu:.2f}" in compiled(shutil.copytree(study.results / "export", tmp_path / "export"))


def test_the_report_in_a_browser(study):
    with opened(study.results / "report.html") as page:

        def texts(selector):
            return [node.text for node in page.find_elements("css selector", selector)]

        def choose(name, text):
            Select(page.find_element("name", name)).select_by_visible_text(text)

        assert texts("h3")[:2] == ["Scores on test (synthetic data)", "Quality against speed"]
        assert {
            "Training",
            "Data",
            "Repetition",
            "Length",
            "Domains",
            "Noise",
            "Speed",
            "Sweeps",
        } <= set(texts("h2"))
        assert texts("#scores .best")[0].endswith("▲") and "tok:13a" in texts("#scores")[0]
        assert "beam=10" in texts("#sweeps svg")[0]

        assert len(texts(".sentence")) == 15
        page.find_element("id", "more").send_keys(" ")
        assert len(texts(".sentence")) == 20
        page.find_element("css selector", ".text button").send_keys(" ")
        assert texts(".graph li .chosen")[0] == "<s>" and texts(".graph li .chosen")[-1] == "</s>"

        choose("one", "at")
        choose("other", "a_b")
        choose("order", "where the first beats the second")
        assert {text.partition("\n")[0] for text in texts(".sentence")[:2]} == {"line 1", "line 2"}
        page.find_element("name", "find").send_keys("onerror")
        assert texts(".text")[-1] == MARKUP and texts("mark")[-1] == "a b c a b c"
        assert page.title == "tiny · natlab"


@pytest.mark.slow
def test_judges_and_annotators_on_outputs_alone(tmp_path):
    python = ROOT / ".venv-neural/bin/python"
    if not python.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `make neural`")
    subprocess.run([python, ROOT / "tests/neural_models.py", tmp_path / "models"], check=True)
    study = Folder(tmp_path)
    outputs = {"good": "my data/test.target", "copy": "my data/test.source"}
    with chat_server() as server:
        study.study = {
            key: study.study[key] for key in ("name", "source", "target", "tests", "device")
        } | {
            "systems": {name: {"outputs": {"test": file}} for name, file in outputs.items()},
            "metrics": ["bleu", "comet", "bleurt", "gemba"],
            "comet": {"model": "models/comet"},
            "bleurt": {"model": "models"},
            "gemba": {"model": "judge", "base_url": server.url},
            "mqm": {"sample": 4},
        }
        study.run(fails=True, OPENAI_API_KEY="sk-hunter2")
        assert {"bleu", "comet", "gemba"} == {
            m for _, _, m in study.scores() if not m.startswith("repeat")
        }
        assert "A job failed" in (study.results / "report.html").read_text()

        # Test data: one major omission in each copy, and no error in the rest.
        (sheet,) = study.results.glob("mqm/*/sheet.csv")
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            wrong = row["source"] == row["translation"]
            row |= (
                {"category": "omission", "severity": "major"} if wrong else {"category": "No error"}
            )
        with sheet.open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
        study.study |= {
            "bleurt": {"model": "models/bleurt"},
            "mqm": {"sample": 4, "annotations": [str(sheet)]},
        }
        study.run("-R", "gemba", "mqm_sheet", OPENAI_API_KEY="sk-hunter2")
        assert len(server.requests) == 40

    assert "omission" in sheet.read_text()
    assert [study.scores()[name, "test", "mqm"][0] for name in outputs] == [0, 20]
    assert {"comet", "bleurt", "gemba", "mqm"} <= {
        row["metric"] for row in table(study, "significance")
    }
    assert (study.results / "export/major-errors-by-category.pdf").exists()
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]
