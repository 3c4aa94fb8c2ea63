"""The cluster profile, on a real Slurm."""

import json
import os
import re
import shutil
import signal
import subprocess

import in_process
import pytest
from studies import BIN, ROOT, Folder, wait_for

from natlab.engine.journal import read_journal, select
from natlab.stages.gpus import installed_cards

CLUSTER = ["--profile", "cluster", "--seconds-between-status-checks", "1"]
SUBMITTED = ["overlap", "length_distribution", "train", "translate"]


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    if not shutil.which("sbatch") or os.geteuid():
        reason = "needs root, and Debian's slurmctld, slurmd, slurm-client and munge"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    folder = tmp_path_factory.mktemp("slurm")
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    try:
        subprocess.run([ROOT / "scripts/slurm", "start", folder], check=True)
        yield
    finally:
        subprocess.run([ROOT / "scripts/slurm", "stop", folder], check=True)


def queue(states="all"):
    """Each job's id, rule, GPUs, memory and time limit."""
    fields = "JobID:|,Comment:|,tres-per-job:|,MinMemory:|,TimeLimit:"
    command = ["squeue", "--noheader", f"--states={states}", f"--Format={fields}"]
    rows = (line.split("|") for line in subprocess.check_output(command, text=True).splitlines())
    return [(job, re.sub("^rule_|_wildcards.*", "", rule), *rest) for job, rule, *rest in rows]


def test_slurm_runs_a_job_with_what_it_asked_for(slurm, tmp_path):
    study = Folder(tmp_path / "my work")
    study.study |= {"shards": 1, "cluster": {"partition": "all", "memory_gb": {"bpe": 3}}}
    in_process.run(study, "results/tiny/data/corpora/train/corpus.json")
    codes = (file := study.results / "data/bpe.codes").read_text()
    file.unlink()
    study.run(str(file.relative_to(study.path)), "-R", "bpe", *CLUSTER)
    assert file.read_text() == codes
    assert [(rule, memory) for _, rule, _, memory, _ in queue()] == [("bpe", "3000M")]


@pytest.mark.slow
def test_a_training_survives_pre_emption_an_edited_study_and_a_killed_driver(slurm, tmp_path):
    study, name = Folder(tmp_path / "my work"), "AT* k=20"
    study.study |= {"shards": 1, "cluster": {"max_hours": 2, "partition": "all"}}
    study.study["training"] |= {"updates": 2000, "validate_every": 1000}
    study.study["systems"] = {name: {"method": "at"}}
    study.run("results/tiny/data/corpora/train/corpus.json")

    def events(kind):
        return select(read_journal(study.journal(name)), kind)

    driver = study.start(*CLUSTER)
    wait_for(lambda: events("loss"), driver)
    (study.path / "study.yaml").write_text(json.dumps(study.study | {"seed": 7}))
    urgent = ["--partition=urgent", "--exclusive", "--comment=urgent", "--output=/dev/null"]
    subprocess.run(["sbatch", *urgent, "--wrap=true"], check=True)
    wait_for(lambda: events("resumed"), driver)
    # The job is held, so that it is still there when the next driver comes.
    (left,) = (job for job, rule, *_ in queue("R") if rule == "train")
    subprocess.run(["scontrol", "suspend", left], check=True)
    os.killpg(driver.pid, signal.SIGKILL)
    driver.communicate()
    subprocess.run(["scontrol", "resume", left], check=True)
    output = study.run(*CLUSTER)

    assert re.search(f"stopping the last run's Slurm jobs: .*{left}", output)
    assert len(list(study.results.glob("store/training/*"))) == 1
    assert events("resumed")[0]["update"] > 0 and (name, "test", "bleu") in study.scores()
    asked = {job[1:] for job in queue()}
    assert ("train", "N/A", "8000M", "2:00:00") in asked
    assert ("translate", "N/A", "6000M", "1:00:00") in asked
    assert {job[0] for job in asked} == {*SUBMITTED, "urgent"}
    assert "train" in {rule for _, rule, *_ in queue("PREEMPTED")}

    study.study["systems"] = {"twin": {"method": "at", "training": {"patience": 99}}}
    study.run("results/tiny/systems/twin/model")
    assert study.weights(name) == study.weights("twin")


@pytest.mark.slow
@pytest.mark.skipif(bool(installed_cards()), reason="needs a node without a GPU")
def test_a_job_that_holds_a_gpu_and_finds_none_fails_and_is_not_tried_again(slurm, tmp_path):
    study = Folder(tmp_path)
    study.study |= {"shards": 1, "device": "auto"}
    study.study["cluster"] = {"gpu_model": "a100-80gb", "gpu_constraint": "fast"}
    study.run("results/tiny/data/corpora/train/corpus.json")
    output = study.run("results/tiny/systems/at/model", *CLUSTER, fails=True)
    assert "This job needs the GPU" in output and not study.journal("at").exists()
    assert [job[1:3] for job in queue()] == [("train", "gres:gpu:a100-80gb:1")]


@pytest.mark.slow
def test_a_whole_study_runs_on_slurm_as_it_does_off_it(slurm, tmp_path):
    scores = []
    for name, flags in [("here", []), ("there", CLUSTER)]:
        study = Folder(tmp_path / name)
        study.study |= {"speed": {"sentences": 4, "runs": 2}}
        study.study["systems"]["nat"] = {"method": "nat", "distil_from": "at", "gpus": 2}
        study.run(*flags)
        scores.append(study.scores())
    assert scores[0] == scores[1]
    assert {rule for _, rule, *_ in queue()} >= {*SUBMITTED, "bpe", "distil", "speed"}


@pytest.mark.slow
def test_a_job_that_would_wait_for_ever_is_taken_back(slurm, tmp_path):
    study = Folder(tmp_path)
    study.study["cluster"] = {"partition": "urgent"}
    assert "(PartitionTimeLimit). Lower `cluster.max_hours`" in study.run(*CLUSTER, fails=True)
    assert queue("CANCELLED") == queue() != []


@pytest.mark.slow
def test_a_dry_run_from_the_checkout_shows_what_each_job_will_ask_for(tmp_path):
    study = Folder(tmp_path)
    study.study["device"] = "auto"
    study.study["systems"]["at"]["gpus"] = 4
    study.study["cluster"] = {"partition": "cpu", "gpu_partition": "gpu", "account": "lab"}
    study.study["cluster"] |= {"gpu_model": "h100", "memory_gb": {"bpe": 30}}
    (tmp_path / "study.yaml").write_text(json.dumps(study.study))
    for name in ("cluster", "workflow"):
        (tmp_path / name).symlink_to(ROOT / name)
    command = [BIN / "snakemake", "--profile", "cluster", "-n", "--configfile", "study.yaml"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    jobs = re.findall(r"^(?:local)?rule (\w+):.*?resources: (.*?)$", output, re.M | re.S)
    asked = {rule: set(resources.split(", ")) for rule, resources in jobs}
    assert {"gpu=4", "gpu_model=h100", "slurm_partition=gpu", "runtime=1440"} <= asked["train"]
    assert "cpus_per_task=4" in asked["train"]
    assert {"gpu=0", "slurm_partition=cpu", "slurm_account=lab", "mem_mb=30000"} <= asked["bpe"]
    assert not any(item.startswith("gpu_model") for item in asked["filter"])


@pytest.mark.slow
def test_trials_are_submitted_and_one_that_diverges_is_not_tried_again(slurm, tmp_path):
    study, grid = Folder(tmp_path), {"training.lr": [1e6, 0.02], "model.dropout": [0.0]}
    study.study |= {"shards": 1, "seeds": [1, 2], "capture": False}
    study.study["systems"] = {"nat": {"method": "nat", "tune": grid}}
    made = [f"results/tiny/systems/{name}/model" for name in ("nat", "nat@seed=2")]
    study.run("results/tiny/data/corpora/train/corpus.json")
    assert study.jobs(*made) == {"valid_set": 1, "train": 3, "tune": 2, "choose": 1}
    study.run(*made, *CLUSTER)
    assert sorted(rule for _, rule, *_ in queue()) == ["train"] * 3 + ["tune"] * 2
    (started,) = select(read_journal(study.journal("nat@seed=2")), "started")
    assert started["settings"]["training"]["lr"] == 0.02 and not study.jobs(*made)
