"""Kills at random moments and a full disk cost time, and nothing else."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from filelock import FileLock
from studies import BIN, Folder, wait_for

from natlab.engine.journal import read_journal, select
from natlab.files import digest

pytestmark = pytest.mark.slow


def with_student(path):
    study = Folder(path)
    study.study["model"]["dropout"] = 0.1
    study.study["training"] |= {"updates": 200, "validate_every": 50, "checkpoint_seconds": 0.2}
    study.study["systems"]["glat"] = {"method": "glat", "distil_from": "at"}
    return study


def outcome(study):
    """All that a study makes and that no clock has a part in."""
    patterns = ["*.tsv", "data/**/*", "systems/*/model/weights*", "systems/*/translations/*"]
    files = (file for pattern in patterns for file in study.results.glob(pattern) if file.is_file())
    # Snakemake marks a folder once its job has ended, so a kill can fall between the two.
    files = (file for file in files if file.name != ".snakemake_timestamp")
    client, runs = study.mlflow()
    curves = {
        name: [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, "valid/bleu")]
        for name, run in runs.items()
    }
    return {str(file.relative_to(study.results)): digest(file) for file in files} | curves


def finished_jobs(study):
    return len(list(study.results.glob("benchmarks/**/*.tsv")))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    study = with_student(tmp_path_factory.mktemp("unbroken"))
    study.run()
    return outcome(study), finished_jobs(study)


@pytest.mark.parametrize("kills", [3, 24])
def test_kills_at_random_moments_change_nothing(tmp_path, unbroken, kills):
    study, (expected, jobs), rng = with_student(tmp_path), unbroken, random.Random(kills)

    def progress():
        """From 0 to 1: half by jobs and half by updates, so that the kills fall on both."""
        journals = (read_journal(study.journal(system)) for system in study.study["systems"])
        updates = sum(events[-1]["update"] for events in journals if events)
        return finished_jobs(study) / jobs / 2 + updates / 800

    for moment in sorted(rng.uniform(0, 0.95) for _ in range(kills)):
        started, process = time.time(), study.start()
        began = study.results / ".run.json"
        wait_for(lambda t=started: began.exists() and began.stat().st_mtime > t - 0.01, process)  # noqa: B023
        wait_for(lambda moment=moment: progress() >= moment, process)
        time.sleep(rng.uniform(0, 0.3))
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    study.run()
    assert outcome(study) == expected
    assert not list(study.results.rglob(".*.partial")) and not study.jobs()


@pytest.mark.parametrize("gpus", [1, 2])
def test_a_running_jobs_best_translates_and_the_job_ends_with_its_driver(tmp_path, gpus):
    study = Folder(tmp_path)
    study.study["training"] |= {"updates": 10**6, "patience": 0}
    study.study["systems"]["at"]["gpus"] = gpus
    process, system = study.start(), study.results / "systems/at"

    def translate(folder):
        command = [BIN / "natlab", "translate", system / folder]
        return subprocess.run(command, input="a b\n\nc\n", capture_output=True, text=True)

    try:
        wait_for((system / "best").exists, process)
        assert [bool(line) for line in translate("best").stdout.split("\n")] == [1, 0, 1, 0]
        assert f"best weights so far are in {system / 'best'}" in translate("model").stderr
        process.kill()  # the driver alone
        with FileLock(next(study.results.glob("store/training/*/lock")), timeout=60):
            assert read_journal(study.journal("at"))[-1]["event"] == "interrupted"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def test_a_job_that_failed_after_a_change_is_not_passed_over(tmp_path):
    study = Folder(tmp_path)
    study.run()
    study.study["training"]["lr"] = 1000
    for _ in range(2):
        assert "Training diverged" in study.run(fails=True)
    assert not (study.results / "scores.tsv").exists()


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", disk]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_stops_the_run_and_the_same_command_carries_on(small_disk, unbroken):
    study = with_student(small_disk)
    process = study.start()
    wait_for(lambda: select(read_journal(study.journal("at")), "validation"), process)
    with suppress(OSError), (small_disk / "ballast").open("wb", buffering=0) as ballast:
        while process.poll() is None:  # also whatever the run frees
            with suppress(OSError):
                ballast.write(bytes(1 << 16))
    output = process.communicate()[0]
    assert process.returncode and "The disk is full" in output, output
    (small_disk / "ballast").unlink()
    study.run()
    assert outcome(study) == unbroken[0]


def test_two_studies_run_at_once_in_one_folder(tmp_path):
    study = Folder(tmp_path)
    names = ["one", "two"]
    for process in [study.start("--config", f"name={name}") for name in names]:
        output = process.communicate()[0]
        assert not process.returncode, output
    assert len({digest(tmp_path / "results" / name / "scores.tsv") for name in names}) == 1
    assert [list(study.mlflow(name)[1]) for name in names] == [["at"], ["at"]]
