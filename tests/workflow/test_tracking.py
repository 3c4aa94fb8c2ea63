"""The publisher against MLflow's own limits, and against servers that fail."""

import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from studies import Folder

from natlab.config import Plan, Study
from natlab.engine.journal import Journal
from natlab.errors import UserError
from natlab.files import read_json, write_json, write_lines
from natlab.provenance import provenance
from natlab.publish import store
from natlab.publish.results import Results
from natlab.publish.tracking import publishing, safe_key

NAME = "DAT* k=20"


@pytest.fixture(autouse=True)
def own_variables(monkeypatch):
    """Connecting sets MLflow's variables for the whole process."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    kept |= {"MLFLOW_DISABLE_TELEMETRY": "true", "no_proxy": "127.0.0.1"}
    monkeypatch.setattr(os, "environ", kept)
    # MLflow keeps a connection for each URI, and natlab's is relative to the working folder.
    monkeypatch.setattr(
        store, "_local_uri", lambda path=store.DATABASE: f"sqlite:///{path.resolve()}"
    )


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Folder(tmp_path)
    folder.study["systems"] = {NAME: {"method": "at"}}
    study = Study(folder.study)
    write_json(study.layout.settings, Plan(study).resolved())
    write_lines(study.layout.report, ["report"])
    study.layout.system(NAME).root.mkdir(parents=True)
    return study


def test_mlflow_takes_every_key_and_they_stay_distinct():
    from mlflow.utils.validation import _validate_metric

    names = ["chrF2++", "chrF2", "bleu@1", "bleu 1", "DAT*", "DAT", "k=20", "k:20", "..", "测试"]
    names += ["x" * 100, "测" * 100, "测" * 99 + "试"]
    keys = [safe_key("noise", a, b, c) for a in names for b in names for c in ("low", "high")]
    keys += [safe_key("x" * length, "delta") for length in range(225, 251)]
    for key in keys:
        _validate_metric(key, 1.0, 0, 0)
    assert len(set(keys)) == len(keys) and not any(":" in key for key in keys)


def test_more_than_a_batch_long_values_and_a_second_attempt_make_one_whole_run(study):
    layout, long = study.layout, "x" * 9000
    options = {f"option{n}": n for n in range(120)} | {"long": long}
    write_json(layout.settings, read_json(layout.settings) | {"long": long})
    journal = Journal(layout.system(NAME).journal)
    journal.write("started", 0, settings={"options": options}, device="one node", **provenance())
    for update in range(1, 1101):
        journal.write("loss", update, loss=1 / update)
    with publishing(Results(layout.settings)) as publisher:
        first = publisher.curves(NAME, "RUNNING").info.run_id

    journal.write("resumed", 1098, device="another node")
    for update in range(1099, 1104):
        journal.write("loss", update, loss=1 / update)
    with publishing(Results(layout.settings)) as publisher:
        assert publisher.everything(NAME) == first

    client = publisher.client
    data = client.get_run(first).data
    steps = [metric.step for metric in client.get_metric_history(first, "train/loss")]
    assert sorted(steps) == list(range(1, 1104))
    assert {f"options.{name}" for name in options} <= set(data.params)
    assert "node" in data.tags["device"] and not any("node" in v for v in data.params.values())
    assert data.tags["version.torch"] == provenance()["versions"]["torch"]
    saved = client.download_artifacts(first, "study.json", str(Path.cwd()))
    assert read_json(Path(saved))["long"] == long
    assert store.DATABASE.exists() and not Path("mlruns").exists()


def refusal(study, uri):
    os.environ["MLFLOW_TRACKING_URI"] = uri
    with pytest.raises(UserError) as caught, publishing(Results(study.layout.settings)):
        pass
    return str(caught.value)


def test_a_file_store_is_refused_in_plain_words(study):
    assert "The results are safe" in refusal(study, "./mlruns")


def test_a_failing_server_is_asked_twice_and_no_more(study):
    asked = []

    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(503)

    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert "Could not publish" in refusal(study, f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
    assert len(asked) == 2


def test_a_silent_server_is_given_up(study, monkeypatch):
    assert int(store.ENVIRONMENT["MLFLOW_HTTP_REQUEST_TIMEOUT"]) <= 30
    monkeypatch.setitem(store.ENVIRONMENT, "MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timeout=1)" in refusal(study, f"http://127.0.0.1:{silent.getsockname()[1]}")
