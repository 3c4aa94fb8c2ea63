"""The shipped studies, in full."""

import csv
import subprocess

import pytest
from browser import opened
from studies import BIN

from natlab.tables import read_table


def run(folder, name):
    subprocess.run([BIN / "natlab", "run", name], cwd=folder, check=True)
    results = folder / "results" / name
    rows = read_table(results / "scores.tsv")
    return results, {(row["system"], row["test"], row["metric"]): row["value"] for row in rows}


@pytest.mark.slow
def test_the_default_study_shows_nats_failure_and_its_remedies(tmp_path):
    results, scores = run(tmp_path, "default")
    bleu = {system: v for (system, *key), v in scores.items() if key == ["test", "bleu"]}
    plain = bleu.pop("nat")
    assert len(bleu) == 10 and min(bleu.values()) > plain + 5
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
