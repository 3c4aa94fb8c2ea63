import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from natlab.errors import UserError
from natlab.evaluation import neural
from natlab.evaluation.cache import ScoreCache, Segment
from natlab.evaluation.neural import NeuralOptions, check_neural, neural_scores

ROOT = Path(__file__).resolve().parents[2]
PYTHON = ROOT / ".venv-neural/bin/python"
REVISION = "1" * 40
SEGMENTS = [
    Segment("Ein Hund rennt.", "A dog runs.", "A dog is running."),
    Segment("Ein Hund rennt.", "A dog is running.", "A dog runs."),
    Segment("Eine Katze.", "A dog runs.", "A dog is running."),
    Segment("Ein Hund rennt.", "A dog runs.", ""),
    Segment("Grüße\u2028aus Köln", "Greetings  from\rCologne", "来自科隆 @@ &amp;"),
    Segment("Lang.", "It is long.", "long and " * 200),
    Segment("Lang. " * 200, "It is long. " * 100, "Short."),
    Segment("Ein Hund rennt.", "A dog runs.", "A dog is running."),
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no .venv-neural: run `make neural`")
    folder = tmp_path_factory.mktemp("neural")
    (folder / "segments.json").write_text(json.dumps(SEGMENTS))
    script = ROOT / "tests/neural_models.py"
    subprocess.run([PYTHON, script, folder, folder / "segments.json"], check=True)
    return folder


@pytest.fixture(autouse=True)
def hub(request, tmp_path, monkeypatch):
    """A hub on loopback that has the tiny models as tiny/NAME, and lists what it was asked."""
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            parts = self.path.partition("?")[0].removeprefix("/api/models").split("/")
            folder, code, body = request.node.funcargs["models"] / parts[2], 200, b""
            if parts[1] != "tiny":
                code = 403
            elif parts[3:4] == ["revision"]:
                names = [str(p.relative_to(folder)) for p in folder.rglob("*") if p.is_file()]
                siblings = [{"rfilename": name} for name in names]
                body = json.dumps({"id": parts[2], "sha": REVISION, "siblings": siblings}).encode()
            elif (file := folder.joinpath(*parts[5:])).is_file() and parts[3] == "resolve":
                body = file.read_bytes()
            else:
                code = 404
            self.send_response(code)
            if code == 404:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", REVISION)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name in [name for name in os.environ if name.startswith(("HF_", "TRANSFORMERS_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        yield asked
        server.shutdown()


@pytest.fixture
def score(models, tmp_path):
    def score(metric, model, segments=SEGMENTS, device="cpu", batch_size=3):
        options = NeuralOptions(model=model and str(model), batch_size=batch_size)
        return neural_scores(metric, segments, options, tmp_path / "scores", device)

    return score


@pytest.fixture
def scored(monkeypatch):
    """How many segments each loading of a model was for."""
    counts, ask = [], neural._ask

    def spy(options, failure, **request):
        if request["task"] == "score":
            counts.append(sum(map(len, request["chunks"])))
        return ask(options, failure, **request)

    monkeypatch.setattr(neural, "_ask", spy)
    return counts


def expected(models, metric, shift=0):
    scores = json.loads((models / "expected.json").read_text())[metric]
    return pytest.approx([value + shift for value in scores], abs=1e-3)


@pytest.mark.parametrize(("metric", "distinct"), [("comet", 7), ("bleurt", 6)])
def test_scores_are_the_librarys_and_each_is_computed_once(
    models, score, scored, hub, monkeypatch, metric, distinct
):
    monkeypatch.setattr(neural, "CHUNK", 2)
    monkeypatch.setenv("SLURM_NTASKS", "4")  # Lightning refuses to start in such a job
    scores, signature = score(metric, models / metric, batch_size=2)
    assert scores == expected(models, metric)
    assert len({round(value, 2) for value in scores}) == distinct
    assert signature.startswith(f"model:{models / metric}|sha256:")
    assert score(metric, models / metric, SEGMENTS[::-1]) == (scores[::-1], signature)
    assert (scored, hub) == ([distinct], [])


@pytest.mark.slow
def test_an_interrupted_run_resumes_and_new_weights_start_afresh(
    models, score, scored, tmp_path, monkeypatch
):
    folder, put = shutil.copytree(models / "bleurt", tmp_path / "model"), ScoreCache.put

    def put_and_stop(self, scores):
        put(self, scores)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(neural, "CHUNK", 1)
        patch.setattr(ScoreCache, "put", put_and_stop)
        score("bleurt", folder, batch_size=4)
    scores, before = score("bleurt", folder)
    assert scores == expected(models, "bleurt")

    shutil.copy(models / "bleurt-plus-one/model.safetensors", folder)
    scores, after = score("bleurt", folder)
    assert scores == expected(models, "bleurt", shift=1)
    assert after != before
    assert scored == [6, 2, 6]


@pytest.mark.slow
def test_a_downloaded_model_and_its_tokeniser_then_need_no_hub(models, score, hub):
    score("comet", "tiny/comet-hub", [])
    assert any("tiny/encoder" in path for path in hub)
    hub.clear()
    assert score("comet", "tiny/comet-hub")[0] == expected(models, "comet")
    assert hub == []


@pytest.mark.slow
def test_a_missing_tokeniser_is_named(models, score, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(UserError, match="tokeniser of 'tiny/encoder'"):
        score("comet", models / "comet-hub")


@pytest.mark.slow
def test_a_half_downloaded_model_is_completed(score, tmp_path):
    first = score("bleurt", "tiny/bleurt", [])
    next((tmp_path / "hub").rglob("pytorch_model.bin")).unlink()
    assert score("bleurt", "tiny/bleurt", []) == first


@pytest.mark.parametrize(("metric", "part"), [("comet", "estimator"), ("bleurt", "classifier")])
@pytest.mark.slow
def test_missing_weights_are_refused(models, score, metric, part):
    with pytest.raises(UserError, match=f"weights do not fit.*{part}"):
        score(metric, models / f"{metric}-headless")


def test_a_refused_model_names_the_remedy_and_no_secret(score, monkeypatch):
    endpoint = os.environ["HF_ENDPOINT"].replace("://", "://me:hunter2@")
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    with pytest.raises(UserError, match=r"(?s)wmt22-comet-da.*comet: \{model.*403") as caught:
        score("comet", None)
    assert "://***@" in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "text", ["token hunter2", "Bearer hunter3", "/file?Signature=hunter3", "hf_" + "hunter3" * 5]
)
def test_tokens_are_hidden(text, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    assert "hunter" not in neural._without_secrets(text)


def test_a_folder_with_another_kind_of_model_is_refused(models, score):
    with pytest.raises(UserError, match=r"has no hparams\.yaml"):
        score("comet", models / "bleurt")


@pytest.mark.slow
def test_a_missing_gpu_is_an_error(models, score, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(UserError, match="finds no GPU"):
        score("comet", models / "comet", device="cuda")


@pytest.mark.parametrize("side", ["source", "reference"])
def test_an_absent_side_is_not_scored_as_the_word_none(models, score, side):
    with pytest.raises(UserError, match=f"needs a {side}"):
        score("comet", models / "comet", [SEGMENTS[0]._replace(**{side: None})])


@pytest.mark.parametrize("metric", ["comet", "bleurt"])
@pytest.mark.slow
def test_the_check_names_the_remedy_for_a_wrong_interpreter(models, tmp_path, metric):
    check_neural(metric, NeuralOptions())
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    for python in (tmp_path / "absent", tmp_path / "bare/bin/python", shutil.which("true")):
        with pytest.raises(UserError, match=rf"make neural.*pip install.*{metric}: \{{python"):
            check_neural(metric, NeuralOptions(python=str(python)))
