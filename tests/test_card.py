"""scripts/card.py, rehearsed on a CPU: at home with every package, and on a bare node."""

import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from bare import bare_node

ROOT = Path(__file__).parent.parent
STUDY = {
    "name": "loan",
    "source": "de",
    "target": "en",
    "train": {"synthetic": 200},
    "valid": {"synthetic": 8},
    "tests": {"test": {"synthetic": 8}},
    "filter": {"language": False},
    "bpe": {"merges": 40},
    "shards": 1,
    "jobs_per_gpu": 2,
    "capture": False,
    "model": {"encoder_layers": 1, "decoder_layers": 1, "dim": 16, "ffn": 32, "heads": 2},
    "training": {"updates": 4, "batch_tokens": 256, "warmup": 2},
    "systems": {
        "at": {"method": "at", "decode": {"beam": 1}},
        "nat-kd": {"method": "nat", "distil_from": "at"},
        "endless": {"method": "nat", "training": {"updates": 10**7}},
    },
}
pytestmark = pytest.mark.slow


def card(*words, env):
    command = [sys.executable, ROOT / "scripts/card.py", *map(str, words)]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


@pytest.fixture
def loan(tmp_path):
    """Prepares for some systems, moves the bundle, and gives what runs a step on the node."""
    (news := tmp_path / "data/wmt-news-de-en").mkdir(parents=True)
    for language in ("de", "en"):
        (news / f"train.{language}.gz").write_bytes(gzip.compress(b"a b c d e f g h i j k\n" * 9))

    def prepare(*systems, **changes):
        (study := tmp_path / "study.yaml").write_text(json.dumps(STUDY | changes))
        words = ["--bundle", tmp_path / "home", "--study", study]
        words += ["--systems", *systems] if systems else []
        done = card("prepare", *words, env=os.environ | {"NATLAB_DATA": str(news.parent)})
        assert done.returncode == 0, done.stderr
        shutil.move(tmp_path / "home", tmp_path / "bundle")
        shutil.rmtree(news.parent)

    # In place of those that `prepare --python` would fetch.
    listed = (ROOT / "scripts/card.py").read_text().split('PACKAGES = """')[1].split('"""')[0]

    def step(name, *words, brought=True):
        places = ["--bundle", tmp_path / "bundle", "--work", tmp_path / "work"] * (name != "doctor")
        names = listed.replace("-", "_") + " scipy"  # which timings need, and is too large to bring
        env = bare_node(tmp_path, names * (brought and name == "study"))
        return card(name, tmp_path / "out", "--device", "cpu", *places, *words, env=env)

    return prepare, step


def test_every_step_runs_on_a_bare_node(loan, tmp_path):
    (prepare, step), out = loan, tmp_path / "out"
    prepare("at", "nat-kd")
    assert step("doctor", "--tiny", "--only", "train-nat").returncode == 0
    assert "2 of 2 checks passed" in (out / "doctor.txt").read_text()

    rows = ["train-at", "decode-nat-1"]
    done = step("benchmark", "--tiny", "--only", rows[0], "no-such-row", rows[1])
    assert done.returncode == 1 and done.stdout.endswith("Failed: no-such-row.\n")
    assert [row["work"] for row in table(out / "bench.tsv")] == rows

    assert "prepare --python 3." in step("study", brought=False).stderr
    done = step("study")
    assert done.returncode == 0, done.stderr
    assert "done distil/at/0" in done.stdout
    scored = {(row["system"], row["metric"]) for row in table(out / "scores.tsv")}
    assert scored == {
        (system, metric) for system in ("at", "nat-kd") for metric in ("bleu", "chrf")
    }
    assert [row["finished"] for row in table(out / "trainings.tsv")] == ["True", "True"]
    lines = ZipFile(out / "study.zip").read("results/loan/systems/nat-kd/translations/test.txt")
    assert lines.count(b"\n") == 8
    assert "done " not in step("study").stdout and len(table(out / "scores.tsv")) == 4


def test_a_whole_study_is_timed_and_tested_too(loan, tmp_path):
    prepare, step = loan
    systems = {name: STUDY["systems"][name] for name in ("at", "nat-kd")}
    prepare(systems=systems, speed={"sentences": 2, "runs": 2})
    done = step("study")
    assert done.returncode == 0, done.stderr
    archive = ZipFile(tmp_path / "out/study.zip")
    for name in ("speed", "significance"):
        assert b"nat-kd" in archive.read(f"results/loan/{name}.tsv")


def test_a_step_that_runs_out_of_time_carries_on(loan, tmp_path):
    (prepare, step), reached = loan, []
    prepare("endless")
    for _ in range(2):
        assert step("study", "--seconds", 15).returncode == os.EX_TEMPFAIL
        reached += [int(row["update"]) for row in table(tmp_path / "out/trainings.tsv")]
    text = ZipFile(tmp_path / "out/study.zip").read("results/loan/systems/endless/journal.jsonl")
    resumed = [e["update"] for e in map(json.loads, text.splitlines()) if e["event"] == "resumed"]
    assert resumed == reached[:1] and 0 < reached[0] < reached[1]

    words = ["--tiny", "--only", "train-at", "decode-nat-1"]
    assert step("benchmark", *words, "--seconds", 1).returncode == os.EX_TEMPFAIL
    assert step("benchmark", *words).returncode == 0
    assert len(table(tmp_path / "out/bench.tsv")) == 2
