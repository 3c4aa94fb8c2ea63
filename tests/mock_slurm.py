"""Slurm's commands for a cluster that runs nothing, and ends each job as a test has scripted."""

import json
import os
import sys
from pathlib import Path

REFUSAL = "sbatch: error: Batch job submission failed: Invalid qos specification"


def install(folder, scripts):
    """`scripts` lists each attempt at the jobs `jobs/NAME`, by name; any other job is refused.
    An attempt has Slurm's state and reason (None once forgotten), the job's note, and its output.
    Returns the variables that lead to the commands."""
    folder.mkdir()
    (folder / "scripts.json").write_text(json.dumps(scripts))
    for name in ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "sacct"):
        (folder / name).write_text(f"#!{sys.executable} -IS\n{Path(__file__).read_text()}")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def calls(folder, command):
    file = folder / f"{command}.jsonl"
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []


def flag(words, name):
    return words[words.index(name) + 1]


def job_of(words):
    return flag(words, "--comment").rpartition("_")[2]


def sbatch(folder, words):
    name, scripts = job_of(words), json.loads((folder / "scripts.json").read_text())
    if name not in scripts:
        sys.exit(REFUSAL)
    attempt = [job_of(call) for call in calls(folder, "sbatch")].count(name)
    state, ending, output = scripts[name][min(attempt, len(scripts[name])) - 1]
    number = str(100 * attempt + list(scripts).index(name))
    Path(flag(words, "--output").replace("%j", number)).write_text(output)
    if ending:
        Path(f"logs/.{name}.log.ending").write_text(ending)
        Path(f"logs/{name}.log").write_text("ERROR: It diverged.\n" * (ending == "failed"))
    if ending == "finished":
        Path("jobs").mkdir(exist_ok=True)
        Path("jobs", name).touch()
    with (folder / "queue").open("a") as queue:
        queue.write(f"{number}|{state}|all|{Path.cwd()}\n" if state else "")
    print(number)


def main():
    folder, command, words = Path(sys.argv[0]).parent, Path(sys.argv[0]).name, sys.argv[1:]
    with (folder / f"{command}.jsonl").open("a") as file:
        file.write(json.dumps(words) + "\n")
    if command == "sbatch":
        sbatch(folder, words)
    elif command == "sinfo":
        print("all*")
    elif command == "squeue" and (folder / "queue").exists():
        if len(calls(folder, "squeue")) == 1:
            sys.exit("slurm_load_jobs error: Socket timed out on send/recv operation")
        print((folder / "queue").read_text())


if __name__ == "__main__":
    main()
