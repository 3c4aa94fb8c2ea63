"""The package as users install it, and its studies in full."""

import csv
import subprocess
import sys
from zipfile import ZipFile

import pytest
from browser import opened
from studies import BIN, ROOT, Folder

from natlab.tables import read_table


def wheel(folder):
    subprocess.run([folder / "bin/pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.glob("natlab-*.whl"))


def install(folder, way):
    """The `natlab` of a new environment. The lock only chooses among the versions that the
    package's own requirements allow."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    source, lock = (
        wheel(folder) if way == "wheel" else f"git+file://{ROOT}",
        ROOT / "requirements.lock",
    )
    subprocess.run([folder / "bin/pip", "install", "-q", "-c", lock, source], check=True)
    return folder / "bin/natlab"


@pytest.mark.slow
def test_the_wheel_carries_the_workflow_the_profiles_and_the_studies(tmp_path):
    study = Folder(tmp_path / "work", install(tmp_path / "env", "wheel"))
    study.run()
    assert ("at", "test", "bleu") in study.scores() and study.mlflow()[1]["at"].data.metrics
    command = [study.natlab, "run", "--profile", "cluster", "-n"]
    output = subprocess.check_output(command, cwd=study.path, text=True)
    assert "results/default/report.html" in output and "gpu=1" in output


def run(folder, name="default", natlab=BIN / "natlab"):
    subprocess.run([natlab, "run", *[name] * (name != "default")], cwd=folder, check=True)
    results = folder / "results" / name
    rows = read_table(results / "scores.tsv")
    return results, {(row["system"], row["test"], row["metric"]): row["value"] for row in rows}


@pytest.mark.slow
def test_the_default_study_shows_nats_failure_and_its_remedies(tmp_path, tmp_path_factory):
    """From a git URL, which installs the very files that the wheel holds."""
    folder = tmp_path_factory.mktemp("env")
    natlab, (package,) = install(folder, "git"), folder.glob("lib/*/site-packages")
    with ZipFile(wheel(folder)) as packed:
        names = [name for name in packed.namelist() if name.startswith("natlab/")]
        assert names and all(packed.read(name) == (package / name).read_bytes() for name in names)
    results, scores = run(tmp_path, natlab=natlab)
    bleu = {system: v for (system, *key), v in scores.items() if key == ["test", "bleu"]}
    plain = bleu.pop("nat")
    assert len(bleu) == 6 and min(bleu.values()) > plain and bleu["nat-kd"] > plain + 20
    assert (
        scores["nat", "test", "repeat_adjacent"] > 5 * scores["at", "test", "repeat_adjacent"] + 5
    )
    with opened(results / "report.html") as page:
        assert "synthetic" in page.find_element("css selector", ".notice").text


@pytest.mark.slow
def test_the_published_outputs_get_their_expected_values(tmp_path, shared, monkeypatch):
    monkeypatch.setenv("NATLAB_DATA", str(shared))
    _, scores = run(tmp_path, "published-de-en")
    with (shared / "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    main = [row for row in rows if row["file"].startswith("nat-vs-at/wmt21-de-en/kd/")]
    noisy = [row for row in rows if "/delete/" in row["file"] and row["how"].startswith("detok")]
    assert main and noisy
    for test, row in [*(("wmt21", r) for r in main), *(("wmt21+delete", r) for r in noisy)]:
        system = row["file"].rpartition("/")[2].removesuffix(".en")
        metric = "bleu-moses" if row["how"] == "bleu-moses" else row["metric"]
        if system != "dat-star":
            found = scores[system, test, metric.replace("-", "_").removesuffix("gram")]
            assert found == pytest.approx(float(row["value"]), abs=0.0051)
