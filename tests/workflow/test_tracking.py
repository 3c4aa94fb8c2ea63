"""The publisher against MLflow's own limits, and against servers that fail."""

import os
import random
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from studies import Folder

from natlab.config import Plan, Study
from natlab.engine.journal import Journal, read_journal, select
from natlab.errors import UserError
from natlab.files import read_json, write_json, write_lines
from natlab.provenance import provenance
from natlab.publish import connection, remote
from natlab.publish.keys import named, safe_key
from natlab.publish.results import Results
from natlab.publish.tracking import publishing

NAME = "DAT* k=20"


@pytest.fixture(autouse=True)
def own_variables(monkeypatch):
    """Connecting sets MLflow's variables for the whole process."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    kept |= {"MLFLOW_DISABLE_TELEMETRY": "true", "no_proxy": "127.0.0.1"}
    monkeypatch.setattr(os, "environ", kept)
    # MLflow keeps a connection for each URI, and natlab's is relative to the working folder.
    monkeypatch.setattr(
        connection, "_local_uri", lambda path=connection.DATABASE: f"sqlite:///{path.resolve()}"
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
    parts = [(a, b, c) for a in ("noise", "speed") for b in [*names, "a.b"] for c in [*names, "b"]]
    keys += named(dict.fromkeys([*parts, ("noise", "a", "b.b"), ("noise", "é" * 240, "b")]))
    for key in keys:
        _validate_metric(key, 1.0, 0, 0)
    assert len(named(dict.fromkeys(parts))) == len(parts)
    assert len(set(keys)) == len(keys) and not any(":" in key for key in keys)


def test_keys_are_readable_unless_two_would_be_the_same():
    tests = ["test+delete", "prüfung", "a+swap", "a_swap"]
    assert list(named({("bleu", test): 0 for test in tests})) == [
        "bleu/test_delete", "bleu/prüfung", "bleu/a_2b_swap", "bleu/a_swap",
    ]  # fmt: skip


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
    assert connection.DATABASE.exists() and not Path("mlruns").exists()


def curve(publisher, run, key):
    return sorted((m.step, m.value) for m in publisher.client.get_metric_history(run, key))


@pytest.mark.parametrize("exact", [True, False])
def test_resuming_from_before_points_sent_leaves_none_stale_or_twice(study, exact, empty_database):
    """Kills, checkpoints and the watcher's visits fall at random. On other hardware, a resumed
    training gets other values."""
    shutil.copy(empty_database, connection.DATABASE)
    draw, path, runs = random.Random(0), study.layout.system(NAME).journal, set()
    journal, update, saved, drift = Journal(path), 0, 0, 0
    journal.write("started", 0, **provenance())

    def visit(status):
        with publishing(Results(study.layout.settings)) as publisher:
            runs.add(run := publisher.curves(NAME, status).info.run_id)
        for key, kind in [("train/loss", "loss"), ("valid/bleu", "validation")]:
            events = select(read_journal(path), kind)
            own, sent = [(e["update"], e[key[6:]]) for e in events], curve(publisher, run, key)
            assert sent[: len(own)] == own and len(dict(sent)) == len(sent)
            assert status == "RUNNING" or sent == own
        assert len(publisher.client.search_runs([publisher.experiment])) == 1

    for _ in range(60):
        journal.write("loss", update := update + 1, loss=1 / update + drift)
        if draw.random() < 0.3:
            visit("RUNNING")
        if update % 3 == 0:
            journal.write("validation", update, bleu=update + drift)
        saved = update if update % 5 == 0 else saved
        if draw.random() < 0.15:
            visit("RUNNING")
            update, drift = saved, drift + (not exact)
            journal.write(*("resumed", saved) if saved else ("started", 0), **provenance())
    for later in range(update + 1, saved + 6):
        journal.write("loss", later, loss=1 / later + drift)
        if later % 3 == 0:
            journal.write("validation", later, bleu=later + drift)
    visit("KILLED")
    assert (len(runs) == 1) == exact

    journal.write("resumed", saved)  # and stopped before it caught up
    visit("KILLED")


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
    assert int(connection.ENVIRONMENT["MLFLOW_HTTP_REQUEST_TIMEOUT"]) <= 30
    monkeypatch.setitem(connection.ENVIRONMENT, "MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timeout=1)" in refusal(study, f"http://127.0.0.1:{silent.getsockname()[1]}")


def test_a_reply_that_never_ends_is_given_up(study, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE", 0.5)
    stop = threading.Event()

    class Trickling(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            while not stop.wait(0.05):
                self.wfile.write(b" ")

    with ThreadingHTTPServer(("127.0.0.1", 0), Trickling) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert "did not answer within" in refusal(
                study, f"http://127.0.0.1:{server.server_port}"
            )
        finally:
            stop.set()
            server.shutdown()


@pytest.mark.parametrize(
    "form",
    [
        "http://me:hunter2@{}",
        "http://hunter2@{}",
        "http://me:hunter2 x%40y@{}",
        "http://{}/?token=hunter2",
        "http://{}/?a=1&api_key=hunter2",
        "unknown://me:hunter2/hunter3@{}",
        "unknown://{}/db?sslpassword=hunter2",
    ],
)
def test_no_secret_in_an_address_is_shown_or_kept(study, form, monkeypatch, caplog):
    monkeypatch.setitem(connection.ENVIRONMENT, "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = form.format(f"127.0.0.1:{closed.getsockname()[1]}")
        assert "hunter" not in refusal(study, uri) + caplog.text + str(connection.destination(None))
    assert not [p for p in Path().rglob("*") if p.is_file() and b"hunter" in p.read_bytes()]
    with pytest.raises(UserError, match="holds a password") as caught:
        Study(study.values | {"tracking_uri": uri})
    assert "hunter" not in str(caught.value)
