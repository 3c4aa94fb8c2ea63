"""GEMBA in a study: its references, its test sets and its cap on requests."""

import json
import re
from pathlib import Path

import pytest
from chat_server import chat_server
from studies import Folder

from natlab.config import Plan, Study
from natlab.driver.budget import check_budget
from natlab.driver.forecast import Forecast
from natlab.errors import UserError
from natlab.files import write_lines
from natlab.jobs import tasks_of


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    study = Folder(tmp_path)
    texts = {"source": "a b c", "first": "10  30", "second": "50 70 90", "output": "x y z"}
    for name, text in texts.items():
        write_lines(tmp_path / name, text.split(" "))
    study.study["tests"]["two"] = {"source": "source", "target": ["first", "second"]}
    with chat_server(lambda r: re.search(r'reference.*"(\d+)"', r.prompt)[1]) as study.server:
        study.study["metrics"] = ["bleu", "gemba"]
        study.study["gemba"] = {"model": "judge", "base_url": study.server.url}
        yield study


def forecast(study, **gemba):
    loaded = Study(json.loads(json.dumps(study.study | {"gemba": study.study["gemba"] | gemba})))
    return loaded, Forecast(loaded.layout, tasks_of(Plan(loaded), gpu=False, server=""))


def assert_needs(requests, study, **gemba):
    check_budget(*forecast(study, max_requests=requests, **gemba))
    with pytest.raises(UserError, match=f"Raise max_requests to at least {requests},"):
        check_budget(*forecast(study, max_requests=requests - 1, **gemba))


def test_every_line_that_is_yet_to_be_translated_counts(study):
    study.study |= {"seeds": [1, 2], "noise": {"kinds": ["swap"]}}
    assert_needs(2 * (20 + 20 + 5), study)
    assert_needs(2 * (20 + 5), study, tests=["test+swap", "two"])
    assert_needs(2 * 3, study, tests=["two"], use_reference=False)


@pytest.mark.usefixtures("both_ways")
def test_too_many_requests_are_refused_before_any_job(study):
    study.study["gemba"]["max_requests"] = 24
    output = study.run(fails=True)
    assert "up to 25 new segments" in output and "gemba.tests" in output
    assert not (study.results / "data").exists() and not study.server.requests


@pytest.mark.usefixtures("both_ways")
def test_the_chosen_sets_are_judged_against_every_reference_and_paid_for_once(study):
    files = {"test": "my data/test.target", "two": "output"}
    study.study["systems"] = {name: {"outputs": dict(files)} for name in ("one", "same")}
    study.study["gemba"] |= {"tests": ["two"], "max_requests": 5}
    study.run("results/tiny/scores.tsv")
    judged = {key[:2]: found for key, found in study.scores().items() if key[2] == "gemba"}
    assert judged.keys() == {("one", "two"), ("same", "two")} and len(study.server.requests) == 5
    value, signature = judged["one", "two"]
    assert value == pytest.approx((30 + 70 + 60) / 3, abs=0.01) and "nrefs:2" in signature

    def is_current(**gemba):
        loaded, found = forecast(study, **gemba)
        return found.ledger.has(loaded.layout.result("gemba"))

    assert is_current(concurrency=1, max_requests=1) and not is_current(model="other")
    write_lines(Path("changed"), ["new", "y", "z"])
    study.study["systems"]["same"]["outputs"]["two"] = "changed"
    assert_needs(2, study)
    study.study["systems"]["at"] = {"method": "at"}
    assert_needs(2 + 5, study)
