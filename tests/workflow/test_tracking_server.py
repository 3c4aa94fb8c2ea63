"""Publishing to a real MLflow server, and what its UI then shows in a real browser."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
from browser import opened
from history import RESULTS, Project
from inline import Inline, made
from selenium.webdriver.support.wait import WebDriverWait
from studies import BIN, wait_for

from natlab.files import digest, read_json
from natlab.publish import connection
from natlab.publish.results import Results
from natlab.publish.tracking import publishing

STUDENT = "NAT* (k_d)"


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr("natlab.engine.device._tune_cpu", lambda: None)
    monkeypatch.setattr(os, "environ", dict(os.environ, no_proxy="127.0.0.1"))
    monkeypatch.setattr(
        connection, "_local_uri", lambda p=connection.DATABASE: f"sqlite:///{p.resolve()}"
    )
    project = Project(tmp_path / "project")
    project.study["systems"][STUDENT] = {"method": "nat", "distil_from": "at"}
    monkeypatch.chdir(project.path)
    return project.study


@contextmanager
def serving(command, port, folder):
    process = subprocess.Popen(
        [*command, "--port", str(port)], cwd=folder, env=connection.ENVIRONMENT | os.environ,
        stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, start_new_session=True,
    )  # fmt: skip

    def answers():
        try:
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=60).ok
        except requests.ConnectionError:
            return False

    try:
        wait_for(answers, process)
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.mark.slow
def test_a_server_that_refuses_then_hangs_and_then_works(study, tmp_path):
    from mlflow import MlflowClient

    def publishes():
        with Inline(study) as run:
            return run.make(run.layout.published), run.ran

    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        port = dead.getsockname()[1]
        uri = os.environ["MLFLOW_TRACKING_URI"] = f"http://me:hunter2@127.0.0.1:{port}"
        os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = "1"
        assert not publishes()[0]
        assert "Could not publish" in (RESULTS / "logs/publish.log").read_text()
        scores = digest(RESULTS / "scores.tsv")
        dead.listen()
        assert publishes() == (False, ["publish"])

    os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = "60"
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--workers", "1"]
    with serving([*command, "--backend-store-uri", "sqlite:///server.db"], port, tmp_path):
        assert publishes() == (True, ["publish"])
        client, runs = MlflowClient(uri), read_json(RESULTS / "mlflow.json")["runs"]
        assert {"train/loss", "chrf/test"} <= client.get_run(runs["at"]).data.metrics.keys()
        fetched = client.download_artifacts(runs["at"], "tables/scores.tsv", str(tmp_path))
        assert digest(Path(fetched)) == scores

        client.set_tag(runs["at"], "mlflow.note.content", "My own words")
        next((RESULTS / "export").iterdir()).unlink()
        with publishing(Results(RESULTS / "study.json")) as publisher:
            assert publisher.study() == runs
        exported = {f"export/{file.name}" for file in (RESULTS / "export").iterdir()}
        assert {a.path for a in client.list_artifacts(runs["at"], "export")} == exported
        assert client.get_run(runs["at"]).data.tags["mlflow.note.content"] == "My own words"
    assert not connection.DATABASE.exists()
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]


@pytest.mark.slow
def test_the_printed_address_opens_the_runs_and_a_run_links_to_its_teacher(study):
    made(study, RESULTS / "mlflow.json")
    runs = read_json(RESULTS / "mlflow.json")["runs"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with serving([BIN / "natlab", "ui"], port, Path.cwd()) as process:
        address = next(filter(None, (re.search(r"tiny +(\S+)", n) for n in process.stdout)))[1]
        with opened(RESULTS.resolve() / "report.html") as page:

            def link(text):
                return WebDriverWait(page, 120).until(
                    lambda _: page.find_element("link text", text)
                )

            page.set_window_size(1400, 1000)
            page.get(address)
            page.execute_script("arguments[0].click()", link(STUDENT))
            WebDriverWait(page, 120).until(lambda _: "Distilled by" in page.page_source)
            commit = Results(RESULTS / "study.json").facts(STUDENT)["git_commit"]
            assert commit in page.find_element("tag name", "body").text
            assert link("at").get_attribute("href").startswith(address.partition("?")[0])
            assert runs["at"] in link("at").get_attribute("href")
            page.get_log("browser")  # MLflow's own messages are not ours to judge
