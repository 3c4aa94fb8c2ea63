"""A user's metric, with the manual's example."""

import re
from pathlib import Path
from statistics import fmean

import pytest
from history import Project, runs_in_mlflow
from inline import Inline, made
from studies import ROOT

from natlab.config import Study
from natlab.data.sets import TextSet
from natlab.errors import UserError
from natlab.evaluation.measure import Measured, load_measures, save_measures
from natlab.evaluation.own import OwnMetric
from natlab.files import write_lines
from natlab.publish.results import Results
from natlab.publish.table import score_table
from natlab.tables import read_table

MANUAL = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/**/*.md"))
EXAMPLE = re.search(r"```python\n(LOWER_IS_BETTER.*?)```", MANUAL, re.S)[1]
LINES = range(40)


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("unmatched.py").write_text(EXAMPLE)
    write_lines(Path("source"), (f"q r s {n}" for n in LINES))
    write_lines(Path("reference"), (f"a b c {n}" for n in LINES))
    write_lines(Path("poor"), (f"a x y {n}" if n % 2 else f"x y z {n}" for n in LINES))
    write_lines(Path("good"), (f"A b x {n}" for n in LINES))
    return {
        "name": "s",
        "source": "qaa",
        "target": "qab",
        "metrics": ["chrf", "unmatched.py"],
        "tests": {"t": {"source": "source", "target": "reference"}},
        "noise": {"kinds": ["swap"]},
        "systems": {
            "poor": {"outputs": {"t": "poor"}},
            "good": {"outputs": {"t": "good", "t+swap": "poor"}},
        },
    }


def metric(code):
    Path("m.py").write_text(code)
    return OwnMetric(Path("m.py"))


def test_the_example_is_scored_and_tested_and_its_lower_score_wins(study):
    results = Results(made(study).layout.settings)
    assert results.scores["poor", "t", "unmatched"] == fmean([50, 75])
    (tested,) = results.table("significance", metric="unmatched", test="t")
    assert tested["delta"] == 25 - 62.5 and tested["p"] < 0.01
    assert results.table("noise", metric="unmatched")[0]["drop"] == 62.5 - 25
    table = score_table(results, "t")
    poor, good = (row[table.header.index("unmatched")] for row in table.rows)
    assert (good.text, good.mark, good.best, poor.best) == ("25.00", "▲", True, False)


def test_an_edit_scores_again_with_that_metric_alone_and_a_comment_does_not(study):
    made(study)
    Path("unmatched.py").write_text(f"# A note.\n{EXAMPLE}")
    assert made(study).ran == []
    Path("helper.py").write_text("SCALE = 1")
    Path("unmatched.py").write_text("from helper import SCALE\n" + EXAMPLE.replace("100", "SCALE"))
    for scale in (1, 2):
        Path("helper.py").write_text(f"SCALE = {scale}")
        run = made(study, "results/s/scores.tsv")
        assert {name.split("/")[0] for name in run.ran} == {"own_score", "scores"}
        rows = read_table(run.layout.table("scores"))
        assert next(r["value"] for r in rows if r["metric"] == "unmatched") == 0.625 * scale


@pytest.mark.slow
def test_it_reaches_the_seeds_the_report_and_mlflow_and_an_edit_trains_nothing(study, monkeypatch):
    monkeypatch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test
    study = Project(Path.cwd()).study | {"seeds": [1, 2], "metrics": ["unmatched.py", "chrf"]}
    layout = made(study, "results/tiny/mlflow.json").layout
    results = Results(layout.settings)
    scores = [value for key, value in results.scores.items() if key[2] == "unmatched"]
    (row,) = results.table("seeds", metric="unmatched")
    assert len(scores) == 2 and row["mean"] == pytest.approx(fmean(scores), abs=1e-4)
    assert "unmatched" in layout.report.read_text("utf-8")
    assert any("unmatched" in table.read_text("utf-8") for table in layout.export.glob("*.tex"))
    assert runs_in_mlflow(Path())["at"][0]["unmatched/test"] == round(scores[0], 4)
    Path("unmatched.py").write_text(EXAMPLE.replace("100", "1"))
    rules = {name.split("/")[0] for name in made(study).ran}
    assert "own_score" in rules and rules.isdisjoint({"train", "translate", "score"})


def test_an_edit_during_a_run_is_not_stored_as_the_earlier_code(study):
    with Inline(study) as run:
        Path("unmatched.py").write_text(EXAMPLE.replace("100", "1"))
        assert not run.make(run.layout.system("good").result("unmatched", "t"))
    assert "has changed since" in run.layout.log("own_score/good/t/unmatched").read_text()


def test_pairs_make_a_ratio_of_sums_and_lines_without_a_score_are_left_out(study):
    code = "def score(references, source, translation):\n"
    code += "    return None if source == '-' else (len(translation), len(''.join(references)))"
    test = TextSet(["s", "s", "s", "-"], [["aa", " ", "", "a"], ["a", "aaaaa", "", "a"]])
    found = metric(code)(["x", "xxx", "xxxxxxx", "xxxxxxx"], test)
    assert found.over() == (1 + 3) / (3 + 5) and found.signature.endswith("|missing:2")


def test_a_metric_scores_only_the_sets_that_have_its_texts(study):
    metric("def score(translation): return len(translation)")
    study |= {"metrics": ["m.py", "unmatched.py"], "tests": {"t": {}}}
    del study["noise"]
    study["systems"] = {"x": {"outputs": {"t": "good"}}}
    assert Results(made(study).layout.settings).metrics("t") == ["m"]


@pytest.mark.parametrize(
    "body, message",
    [
        ("1 / len(translation)", r"m.py, line 2: ZeroDivisionError.*sentence 2"),
        *((bad, "must return a finite") for bad in ["float('nan')", "'1'", "(1, 0)", "[1, 2]"]),
    ],
)
def test_a_faulty_score_is_named_with_its_sentence(study, body, message):
    with pytest.raises(UserError, match=message):
        metric(f"def score(translation):\n    return {body}")(["a", ""], TextSet(None, []))


@pytest.mark.parametrize(
    "file, code, message",
    [
        ("m.py", "x = 1", "must define a function score"),
        ("m.py", "def score(translation, reference): ...", "Did you mean 'references'"),
        ("m.py", "def score(source): ...", "named 'translation'"),
        ("m.py", "\nimport nowhere", "m.py, line 2: ModuleNotFoundError"),
        ("m.py", "LOWER_IS_BETTER = 'no'", "True or False"),
        ("a b.py", EXAMPLE, "gives the metric its name"),
        *((f, EXAMPLE, "is taken") for f in ["BLEU.py", "repetition.py", "x/unmatched.py"]),
        *((f, EXAMPLE, "is taken") for f in ["speedup.py", "lengths.py"]),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_file_is_refused_before_any_job(study, file, code, message):
    write_lines(Path(file), [code])
    with pytest.raises(UserError, match=message):
        Study(study | {"metrics": ["unmatched.py", file]})


def test_a_metric_cannot_pass_for_a_number_that_a_method_reports(tmp_path):
    for name in "ab":
        save_measures(tmp_path / name, {("s", "t", "at_passes"): Measured.of("mean", [1], name)})
    with pytest.raises(UserError, match="names both"):
        load_measures([tmp_path / "a", tmp_path / "b"])
