"""Study files as editors save them, with the names and paths that users choose."""

import subprocess
from pathlib import Path

import pytest
from studies import BIN, ROOT

from natlab.config import Plan, load_study
from natlab.config.cluster import NEEDS
from natlab.driver import Machine
from natlab.errors import UserError
from natlab.evaluation.measure import load_measures
from natlab.files import write_lines

STUDY = """\
name: my study
source: de
target: en
train: {source: my data/a b.de, target: my data/a b.en}
valid: {source: my data/a b.de, target: my data/a b.en}
tests:
  DAT* k=20: {source: my data/a b.de, target: my data/a b.en}
  DAT k=20: {source: my data/a b.de, target: my data/a b.de}
systems:
  at:
    method: at
  k=20 (DAT*): {outputs: {DAT* k=20: my data/a b.en}}
"""
COMMENTED = {
    "a tab inside": STUDY.replace("\n", " # a\tb\n"),
    "a tab before": STUDY.replace("\n", "\t# why\n"),
    "a line of its own": STUDY.replace("\n", "\n\t# why\n"),
    "tabs and no comment": STUDY.replace("\n", "\t\n\t\n"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for side in ("de", "en"):
        write_lines(tmp_path / f"my work/my data/a b.{side}", [f"{side} one two three four"])
    monkeypatch.chdir(tmp_path / "my work")


def saved_on_windows(text):
    Path("my study.yaml").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    return Path("my study.yaml")


@pytest.mark.parametrize("text", COMMENTED.values(), ids=COMMENTED)
def test_comments_change_nothing(text):
    Path("plain.yaml").write_text(STUDY)
    plain = Plan(load_study(Path("plain.yaml"))).resolved()
    assert Plan(load_study(saved_on_windows(text))).resolved() == plain
    line = text.count("\n") + 1
    with pytest.raises(UserError, match=f"my study.yaml, line {line}: sede"):
        load_study(saved_on_windows(text + "sede: 1\n"))


@pytest.mark.slow
def test_such_a_study_runs():
    result = Path("results/my study/systems/k=20 (DAT*)/evaluations/DAT* k=20/bleu.npz")
    study = saved_on_windows(COMMENTED["a tab before"])
    subprocess.run([BIN / "natlab", "run", study, result, "--cores", "1"], check=True)
    assert load_measures([result])["k=20 (DAT*)", "DAT* k=20", "bleu"].over() == pytest.approx(100)


@pytest.mark.slow
def test_snakemake_itself_takes_such_a_study():
    command = [BIN / "snakemake", "-s", ROOT / "workflow/Snakefile", "-n", "--configfile"]
    study = saved_on_windows(COMMENTED["a tab inside"])
    assert "results/my study/report.html" in subprocess.check_output([*command, study], text=True)


def test_no_attempt_at_any_job_asks_for_more_time_than_the_partition_has():
    machine = Machine(load_study(saved_on_windows(STUDY + "cluster: {max_hours: 1.5}")), bool)
    asked = {
        rule: [machine.needs(rule)["runtime"](None, n) for n in range(1, 12)] for rule in NEEDS
    }
    assert max(map(max, asked.values())) == min(asked["train"]) == 90


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_cluster_job_that_holds_a_gpu_does_not_settle_for_the_cpu(monkeypatch, device):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    machine = Machine(load_study(saved_on_windows(STUDY + f"device: {device}")), lambda: True)
    assert machine.gpus("translate", None) == 1 and '"device":"cuda"' in machine.json
