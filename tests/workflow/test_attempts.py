"""Which of a cluster's jobs are tried again, and what is said of the others. Slurm is a mock."""

import json
import os
import signal
import subprocess
from pathlib import Path

import mock_slurm
import pytest
from mock_slurm import REFUSAL, calls, flag, job_of
from studies import BIN, Folder, wait_for

from natlab.config.cluster import ClusterEntry
from natlab.driver.slurm import cancel_left_over
from natlab.errors import Interrupted, UserError
from natlab.files import write_json
from natlab.layout import Layout
from natlab.stages.ending import Ending, EndingNote
from natlab.stages.evaluate import Cter
from natlab.stages.job import name_of, order_of, run_job

SNAKEFILE = """
from types import SimpleNamespace
from natlab.config.cluster import ClusterEntry
from natlab.driver import Machine
from natlab.driver.executor import use_own_executor

entry = SimpleNamespace(device="cpu", cluster=ClusterEntry(max_hours=2.5))
entry.jobs_per_gpu = entry.gpu_gb_per_job = 1
machine = Machine(SimpleNamespace(entry=entry), lambda: True)
machine.gpus = lambda rule, wildcards: 0
use_own_executor(machine)

for name, pattern in [("train", "[^.]+"), ("translate", ".+[.]txt")]:
    rule:
        name: name
        output: "jobs/{job}"
        log: "logs/{job}.log"
        wildcard_constraints: job=pattern
        resources: **machine.needs(name)
        shell: "false"
"""
DONE = "COMPLETED|None", "finished", ""
TIMEOUT, NO_MEMORY = ("TIMEOUT|TimeLimit", "stopped", ""), ("OUT_OF_MEMORY|None", "killed", "")
ENDED = "slurmstepd: error: *** JOB 7 ON node CANCELLED AT 2025-01-01T00:00:00{} ***"
OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0."
# Each job's attempts (the last repeats), the gigabytes that each asks for, and its log's error.
JOBS = {
    "long": ([TIMEOUT, TIMEOUT, TIMEOUT, DONE], [8] * 4, None),
    "endless": ([TIMEOUT], [8] * 5, "time limit of 150 minutes. The same command carries on."),
    "slow.txt": ([TIMEOUT], [6] * 3, "Raise `cluster.max_hours`"),
    "large": ([TIMEOUT, NO_MEMORY, DONE], [8, 8, 16], None),
    "huge": ([NO_MEMORY], [8, 16, 24], "(24,000 MB). Raise `cluster.memory_gb.train`"),
    "killed": ([("FAILED|None", "killed", ""), DONE], [8, 16], None),
    "child-killed": ([("FAILED|None", "failed", OOM), DONE], [8, 16], None),
    "pre-empted": ([("PREEMPTED|None", "stopped", ""), DONE], [8, 8], None),
    "given-notice": ([("FAILED|None", "stopped", ""), DONE], [8, 8], None),
    "node": ([("NODE_FAIL|NodeDown", "killed", ""), DONE], [8, 8], None),
    "diverged": ([("FAILED|None", "failed", "CUDA out of memory")], [8], "It diverged."),
    "no-python": ([("FAILED|None", None, "python: not found")], [8], "failed. See /"),
    "cancelled": ([("CANCELLED|None", "stopped", "")], [8], "was cancelled"),
    "stuck": ([("PENDING|PartitionTimeLimit", None, "")], [8], "Lower `cluster.max_hours`"),
    "forgotten": ([(None, "finished", "")], [8], None),
    "forgotten-error": ([(None, "failed", "")], [8], "It diverged."),
    "forgotten-long": ([(None, "stopped", ENDED.format(" DUE TO TIME LIMIT")), DONE], [8, 8], None),
    "forgotten-node": ([(None, "killed", ""), DONE], [8, 8], None),
    "forgotten-cancelled": ([(None, "stopped", ENDED.format(""))], [8], "was cancelled"),
    "forgotten-waiting": ([(None, None, "")], [8], "without a result"),
    "refused": (None, [8], REFUSAL),
}


def start(folder, names, scripts):
    (folder / "Snakefile").write_text(SNAKEFILE)
    command = [BIN / "snakemake", *(f"jobs/{name}" for name in names), "--executor=slurm"]
    command += ["--jobs=99", "--retries=4", "--keep-going", "--seconds-between-status-checks=1"]
    environment = os.environ | mock_slurm.install(folder / "bin", scripts)
    return subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stderr=subprocess.PIPE,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_a_stopped_run_takes_back_all_its_jobs(tmp_path):
    mock = tmp_path / "bin"
    run = start(tmp_path, ["waiting"], {"waiting": [("PENDING|Priority", None, "")]})
    wait_for(lambda: calls(mock, "sbatch"), run)
    run.send_signal(signal.SIGINT)
    run.communicate(timeout=300)
    (submitted,) = calls(mock, "sbatch")
    assert calls(mock, "scancel")[-1] == ["--me", f"--name={flag(submitted, '--job-name')}"]


def test_only_what_may_end_better_is_tried_again(tmp_path):
    mock = tmp_path / "bin"
    scripts = {name: job[0] for name, job in JOBS.items() if job[0]}
    run = start(tmp_path, JOBS, scripts)
    said = run.communicate(timeout=300)[1]
    assert run.returncode == 1 and b"Traceback" not in said
    assert said.count(b"Socket timed out") == 1

    def asked(name, key):
        return [int(flag(words, key)) for words in calls(mock, "sbatch") if job_of(words) == name]

    for name, (_, gigabytes, error) in JOBS.items():
        assert asked(name, "--mem") == [1000 * amount for amount in gigabytes], name
        assert (tmp_path / "jobs" / name).exists() == (error is None), name
        assert error is None or error in (tmp_path / f"logs/{name}.log").read_text(), name
    assert asked("slow.txt", "-t") == [60, 120, 150]
    assert calls(mock, "scancel") == [[str(100 + list(scripts).index("stuck"))]]
    assert not list(tmp_path.glob("logs/.*"))


@pytest.mark.parametrize(
    ("error", "ending"),
    [
        (None, Ending.FINISHED),
        (UserError("It diverged."), Ending.FAILED),
        (RuntimeError("CUDA out of memory"), Ending.FAILED),
        (Interrupted(), Ending.STOPPED),
        (MemoryError(), Ending.KILLED),
    ],
)
def test_a_job_notes_how_it_ended(tmp_path, monkeypatch, error, ending):
    monkeypatch.chdir(tmp_path)
    layout = Layout("tiny")
    job = Cter(system="at", test="test", files={}, text=Path("text"), result=layout.result("cter"))
    write_json(Path("order"), order_of(job, job.step("cter"), layout))
    (note := EndingNote(layout.log("cter"))).expect()

    def run(job):
        assert note.path.read_text() == Ending.KILLED  # all that a kill would leave
        if error:
            raise error

    monkeypatch.setattr(Cter, "run", run)
    assert run_job(name_of(Cter), "order") == bool(error)
    assert note.take() is ending


@pytest.mark.slow
def test_a_refusal_is_said_once_in_the_words_of_sbatch(tmp_path):
    study, mock = Folder(tmp_path), tmp_path / "bin"
    study.study |= {
        "systems": {name: {"method": "at", "distil_from": study.corpus(name, 20)} for name in "ab"}
    }
    study.study["cluster"] = {"account": "lab", "qos": "long", "constraint": "fast&big"}
    study.study["cluster"]["flags"] = ["--exclusive", "--mail-user=a b; $(touch stray)"]
    flags = "--profile", "cluster", "--seconds-between-status-checks", "1"
    output = study.run(*flags, fails=True, **mock_slurm.install(mock, {}))
    assert output.count(REFUSAL) == 1, output
    submitted = calls(mock, "sbatch")
    assert len(submitted) == len({flag(words, "--comment") for words in submitted}) > 1
    for words in submitted:
        assert (flag(words, "-A"), flag(words, "-C")) == ("lab", "fast&big")
        assert {"--qos=long", *study.study["cluster"]["flags"]} <= set(words)
    assert any(REFUSAL in log.read_text() for log in study.results.glob("logs/**/*.log"))


def test_a_copy_of_a_project_leaves_the_jobs_of_the_original_alone(tmp_path, monkeypatch):
    mock = tmp_path / "bin"
    monkeypatch.setenv("PATH", mock_slurm.install(mock, {})["PATH"])
    (mock / "squeue.jsonl").write_text(json.dumps([]) + "\n")
    (mock / "queue").write_text(f"7|RUNNING|None|all|{tmp_path}\n")
    (tmp_path / "copy").mkdir()
    monkeypatch.chdir(tmp_path / "copy")
    (note := tmp_path / "copy/.slurm").write_text("natlab_1\n")
    cancel_left_over(note)
    assert not calls(mock, "scancel") and not note.exists()


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"flags": ["--time=5"]}, "natlab sets the runtime"),
        ({"flags": ["--job-name=mine"]}, "natlab sets the job name"),
        ({"flags": ["--reservation mine"]}, "--name=value"),
        ({"gpu_model": "a100; ls"}, "gpu_model"),
        ({"max_hours": float("nan")}, "max_hours"),
    ],
)
def test_what_could_not_be_submitted_is_refused_at_load(tmp_path, monkeypatch, values, problem):
    monkeypatch.setenv("PATH", mock_slurm.install(tmp_path / "bin", {})["PATH"])
    with pytest.raises(ValueError, match=problem):
        ClusterEntry(**values)
