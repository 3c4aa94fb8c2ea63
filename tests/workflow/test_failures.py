"""Bad input, signals and a missing server, through the real command."""

import os
import re
import signal
import socket
import subprocess

import pytest
from studies import BIN, Folder, wait_for

from natlab.engine.journal import read_journal, select
from natlab.files import digest


@pytest.fixture
def study(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize(
    "file, extra, message",
    [
        ("train.target", b"more\n", "train.source has 300, my data/train.target has 301"),
        ("test.source", b"caf\xe9\n", "my data/test.source, line 21: not valid UTF-8"),
        ("theirs.target", b"more\n", "theirs.target has 21, its test set has 20"),
        ("brought.source", b"more\n", "brought.source has 10, my data/brought.target has 9"),
    ],
)
@pytest.mark.usefixtures("both_ways")
def test_bad_text_stops_the_run_before_any_training(study, file, extra, message):
    study.study["systems"] |= {
        "theirs": {"outputs": {"test": study.corpus("theirs", 20)["target"]}},
        "student": {"method": "nat", "distil_from": study.corpus("brought", 9)},
    }
    with (study.path / "my data" / file).open("ab") as opened:
        opened.write(extra)
    assert message in study.run(fails=True).rpartition("natlab: ")[2]
    assert not (study.results / "store/training").exists()


def test_a_wrong_key_is_one_line(study):
    study.study["systems"]["at"]["decod"] = {}
    last = study.run(fails=True).strip().split("\n")[-1]
    assert last.startswith("natlab: ") and last.endswith("Did you mean 'decode'?")
    assert not study.results.exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_the_same_command_carries_on_after_a_kill(study, number):
    study.study["training"] |= {"updates": 600, "validate_every": 300, "checkpoint_seconds": 0.3}
    study.study["systems"]["twin"] = {"method": "at", "training": {"patience": 99}}
    process = study.start("results/tiny/systems/at/model")
    wait_for(lambda: any(study.results.glob("store/training/*/last.safetensors")), process)
    os.killpg(process.pid, number)
    process.communicate()
    study.run()

    events = read_journal(study.journal("at"))
    assert 0 < select(events, "resumed")[0]["update"] < 600
    assert study.weights("at") == study.weights("twin")
    client, runs = study.mlflow()
    steps = [
        metric.step for metric in client.get_metric_history(runs["at"].info.run_id, "train/loss")
    ]
    assert steps == sorted(set(steps)) and steps[-1] == 600


@pytest.mark.slow
def test_curves_are_live_and_a_second_run_of_the_study_is_refused(study):
    study.study["training"] |= {"updates": 10**6, "validate_every": 50, "patience": 0}
    process = study.start()

    def curve_arrived():
        found = (study.path / "results/mlflow.db").exists() and study.mlflow()[1].get("at")
        return found and "valid/bleu" in found.data.metrics and found.info.status == "RUNNING"

    try:
        wait_for(curve_arrived, process)
        assert "another run is working in results/tiny" in study.run(fails=True)
        subprocess.run([BIN / "natlab", "report", "study.yaml"], cwd=study.path, check=True)
        assert "running at update" in (study.results / "report.html").read_text()
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.mark.slow
def test_divergence_fails_one_system_and_not_the_others(study):
    study.study["systems"]["wild"] = {"method": "nat", "training": {"lr": 1000}}
    assert "natlab: Training diverged by update" in study.run(fails=True)
    assert ("at", "test", "bleu") in study.scores()
    page = (study.results / "report.html").read_text()
    assert re.search(r">wild<.*>failed<", page) and "Training diverged" in page
    assert study.mlflow()[1]["wild"].info.status == "FAILED"
    del study.study["systems"]["wild"]
    study.run()
    assert "has not finished" not in (study.results / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("hangs", [False, True])
def test_a_dead_server_costs_no_training_and_leaks_no_password(study, hangs):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if hangs:
            closed.listen()
        uri = f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        output = study.run(fails=True, MLFLOW_TRACKING_URI=uri, MLFLOW_HTTP_REQUEST_TIMEOUT="3")
    assert "Could not publish to MLflow" in output and "Report: " in output
    assert "hunter2" not in output
    assert not [p for p in study.path.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]
    assert set(study.jobs()) == {"publish"}
    study.run()
    assert "train/loss" in study.mlflow()[1]["at"].data.metrics


@pytest.mark.slow
def test_results_follow_the_files_and_settings_and_leave_nothing_stale(study):
    theirs = study.path / "theirs"
    theirs.write_bytes((study.path / "my data/test.source").read_bytes())
    study.study["systems"] = {"x": {"outputs": {"test": "theirs"}}}
    study.run()
    assert study.scores()["x", "test", "bleu"][0] < 5

    # An older file takes its place, and a job fails.
    theirs.write_bytes((study.path / "my data/test.target").read_bytes())
    os.utime(theirs, (10**9, 10**9))
    study.study |= {"metrics": ["bleu", "comet"], "comet": {"python": "nowhere/python"}}
    study.run(fails=True)
    assert (
        study.scores()["x", "test", "bleu"][0]
        == study.mlflow()[1]["x"].data.metrics["bleu/test"]
        == 100
    )
    assert (study.results / "lengths.tsv").exists() and (study.results / "export").exists()

    study.study["metrics"] = ["bleu"]
    study.run()
    assert "chrf/test" not in study.mlflow()[1]["x"].data.metrics

    report = digest(study.results / "report.html")
    (study.path / "results/mlflow.db").unlink()
    study.run()
    subprocess.run([BIN / "natlab", "report", "study.yaml"], cwd=study.path, check=True)
    assert study.mlflow()[1]["x"].data.metrics["bleu/test"] == 100
    assert digest(study.results / "report.html") == report
