#!/usr/bin/env python3
"""Spend a short loan of a GPU well, on a node with no network and no Snakemake.

At home, `prepare` gathers the data in one folder, to be copied with the checkout. On the node, run
`doctor`, `benchmark` and `study`. A step that runs out of time exits with status 75, and the same
command carries on. See docs/gpu.md.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = CHECKOUT = [str(ROOT / "src"), str(ROOT)]

from natlab.engine.journal import read_journal, select  # noqa: E402
from natlab.errors import UserError, suggest  # noqa: E402
from natlab.files import read_json, remove, write_json, write_lines  # noqa: E402
from natlab.layout import Layout  # noqa: E402
from natlab.ledger import Ledger, Step  # noqa: E402

FAILED, UNFINISHED = 1, os.EX_TEMPFAIL
GRACE = 25  # seconds for a training to save, once its time is up
STUDY, NEWS = ROOT / "config/multi30k.yaml", "wmt-news-de-en"
# What the study's jobs import besides torch, NumPy and safetensors.
PACKAGES = """annotated-types click cloudpickle colorama filelock joblib langcodes lxml platformdirs
    portalocker pydantic pydantic_core regex sacrebleu sacremoses tabulate tqdm typing-inspection
    typing_extensions"""
# BLEU on test2016 at the study's size, from one run each of fairseq and DA-Transformer. fairseq's
# NAT tried one length, where the study's tries five. These systems are trained first.
PEERS = {
    "at": 41.3,
    "at-greedy": 40.6,
    "dat-kd": 39.3,
    "cmlm-kd": 37.9,
    "nat-kd": 31.4,
    "nat": 27.0,
}
Jobs = list[tuple[str, Step]]  # each with its stage; a job comes after those that it reads from


def start(words: list[Any], env: dict[str, str] | None = None, **more: Any) -> subprocess.Popen:
    """A module of the checkout, with the packages that this process has."""
    paths = dict.fromkeys([*CHECKOUT, *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))} | (env or {})
    return subprocess.Popen([sys.executable, "-m", *map(str, words)], env=env, **more)


def run_jobs(
    jobs: Jobs, layout: Layout, place: dict[str, Any], at_once: int, deadline: float
) -> tuple[list[str], list[str]]:
    """The workflow's own jobs, in their order as far as their inputs allow. Returns the names of
    those that failed, and of those that another try could do."""
    ledger = Ledger(layout, (step for _, step in jobs))
    waiting = [(stage, step) for stage, step in jobs if not ledger.is_current(step)]
    missing = {path for _, step in waiting for path in step.outputs}
    running, failed = dict[subprocess.Popen, Step](), list[Step]()
    threads = {"OMP_NUM_THREADS": str(max(len(os.sched_getaffinity(0)) // at_once, 1))}
    while time.monotonic() < deadline:
        for stage, step in list(waiting):
            if len(running) < at_once and missing.isdisjoint(step.inputs):
                waiting.remove((stage, step))
                for path in step.outputs:
                    ledger.set_aside(path)
                words = ["natlab.stages", stage, layout.order(step.name), json.dumps(place)]
                running[start(words, threads)] = step
        if not running:
            return [step.name for step in failed], []
        time.sleep(0.1)
        for process in [process for process in running if process.poll() is not None]:
            step = running.pop(process)
            print("FAILED" if process.returncode else "done", step.name, flush=True)
            if process.returncode:
                failed.append(step)
            else:
                missing -= set(step.outputs)
    for process in running:
        process.terminate()
    for process in running:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline + GRACE - time.monotonic(), 0))
        process.kill()
    left = [*running.values(), *(step for _, step in waiting)]
    return [step.name for step in failed], [step.name for step in left]


def prepare(args: argparse.Namespace) -> int:
    """At home: encode the study's data, and gather all that the node will need."""
    from natlab.data.downloads import data_folder

    bundle = args.bundle
    if bundle.exists() and any(bundle.iterdir()) and not (bundle / "plan.json").exists():
        raise UserError(f"{bundle} holds other files. Give --bundle a new folder.")
    with TemporaryDirectory() as name:
        os.chdir(name)
        made = Path(name, "bundle")
        _prepare_study(args, made)
        if (data_folder() / NEWS).exists():
            for file in (data_folder() / NEWS).glob("train.*.gz"):
                _copy(file, made / NEWS / file.name)
        else:
            print(f"There is no {data_folder() / NEWS}, so the benchmark cannot run.")
        if args.python:
            _fetch_packages(args.python, made / f"python{args.python}")
        os.chdir(ROOT)
        remove(bundle)
        shutil.move(made, bundle)
    size = sum(file.stat().st_size for file in bundle.rglob("*") if file.is_file())
    print(f"Copy {bundle}, of {size / 2**20:.0f} MiB, to the node with the checkout.")
    return 0


def _copy(source: Path, target: Path) -> None:
    for file in filter(Path.is_file, [source, *source.rglob("*")]):
        (new := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, new)


def _prepare_study(args: argparse.Namespace, bundle: Path) -> None:
    from natlab.config import Plan, load_study
    from natlab.driver.settle import write_orders
    from natlab.jobs import Task, tasks_of
    from natlab.stages.analyse import Significance
    from natlab.stages.evaluate import Score
    from natlab.stages.job import name_of
    from natlab.stages.speed import SpeedTable
    from natlab.stages.train import Train

    study = load_study(args.study)
    for name in set(args.systems or []) - set(study.systems):
        raise UserError(f"The study has no system {name}. {suggest(name, study.systems)}")
    study.texts.download(dry_run=False)
    layout, tasks = study.layout, tasks_of(Plan(study), gpu=True, server="")
    makers = {path: task for task in tasks for path in task.step.outputs}
    on_node: dict[Task, bool] = {}

    def need(task: Task) -> bool:
        if task not in on_node:
            after = [need(makers[path]) for path in task.step.inputs if path in makers]
            on_node[task] = isinstance(task.job, Train) or any(after)
        return on_node[task]

    peers = PEERS if args.study == STUDY.resolve() else {}
    systems = dict.fromkeys(args.systems or [*peers, *study.systems])
    scores = [t for s in systems for t in tasks if isinstance(t.job, Score) and t.job.system == s]
    tables = [t for t in tasks if isinstance(t.job, Significance | SpeedTable) and not args.systems]
    for task in scores + tables:
        need(task)
    write_orders(layout, on_node)
    home, node = (
        [(name_of(type(task.job)), task.step) for task in on_node if on_node[task] == side]
        for side in (False, True)
    )
    if failed := run_jobs(home, layout, {}, len(os.sched_getaffinity(0)), float("inf"))[0]:
        raise UserError(f"The data could not be prepared: {', '.join(failed)} failed.")
    inputs = {path for _, step in node for path in step.inputs if path in makers and path.exists()}
    for path in [*inputs, *(layout.order(step.name) for _, step in node)]:
        _copy(path, bundle / path)
    entry = study.entry
    plan = {
        "study": entry.name,
        "place": {"capture": entry.capture, "batch_size": entry.inference.batch_size},
        "sharing": [entry.jobs_per_gpu, entry.gpu_gb_per_job],
        "jobs": [(stage, step.to_json()) for stage, step in node],
        "scores": [str(task.step.outputs[0]) for task in scores],
        "peers": peers,
    }
    write_json(bundle / "plan.json", plan)


def _fetch_packages(python: str, folder: Path) -> None:
    """At their locked versions, for x86-64 Linux."""
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("_2_28", "2014")]
    where = [f"--target={folder}", f"--python-version={python}", *platforms]
    how = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"]
    lock = f"--constraint={ROOT / 'requirements.lock'}"
    if start(["pip", "install", *how, *where, lock, *PACKAGES.split()]).wait():
        raise UserError(f"pip could not fetch the packages for Python {python}.")


def doctor(args: argparse.Namespace) -> int:
    """On the node: `natlab doctor`, into doctor.txt."""
    words = ["natlab.doctor", "--device", args.device, *["--tiny"] * args.tiny]
    words += ["--only", *args.only] if args.only else []
    with (
        start(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process,
        (args.out / "doctor.txt").open("w") as file,
    ):
        for line in process.stdout or []:
            print(line, end="", flush=True)
            print(line, end="", flush=True, file=file)
    return process.returncode


def benchmark(args: argparse.Namespace) -> int:
    """On the node: natlab's side of the benchmark, into bench.tsv and bench-details.tsv."""
    from benchmarks.rows import cpu_rows, gpu_rows

    if not (args.bundle / NEWS).exists():
        raise UserError(f"{args.bundle} has no {NEWS}. Run `prepare` with it under $NATLAB_DATA.")
    every = cpu_rows() if args.device == "cpu" else gpu_rows()
    rows, work = args.only or [row.name for row in every if row.ours], args.work / "benchmark"
    flags = ["--ours-only", "--device", args.device, *["--smoke"] * args.tiny]
    failed, left = list[str](), list[str]()
    for row in (row for row in rows if not (work / row / "bench-details.tsv").exists()):
        if left or time.monotonic() > args.deadline:
            left.append(row)
            continue
        words = ["benchmarks", *flags, "--only", row, "--out", work / row]
        process = start(words, {"NATLAB_DATA": str(args.bundle)}, process_group=0)
        try:
            failed += [row] * bool(process.wait(args.deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            left.append(row)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    for name in ("bench.tsv", "bench-details.tsv"):
        files = filter(Path.exists, (work / row / name for row in rows))
        if tables := [file.read_text().splitlines() for file in files]:
            lines = (line for table in tables for line in table[1:])
            write_lines(args.out / name, [tables[0][0], *lines])
    if not (failed or left):  # so that the next run measures again
        remove(work)
    return _ending(failed, left)


def study(args: argparse.Namespace) -> int:
    """On the node: train, score and time, into scores.tsv, trainings.tsv and study.zip."""
    if not (args.bundle / "plan.json").exists():
        raise UserError(f"{args.bundle} is not there. Run `prepare` at home, and copy it here.")
    _use_packages(args.bundle)
    from natlab.stages.gpus import places_on, visible_cards
    from natlab.stages.job import run_job

    plan = read_json(args.bundle / "plan.json")
    _copy(args.bundle / "results", args.work / "results")
    os.chdir(args.work)
    layout, cards = Layout(plan["study"]), visible_cards() if args.device == "cuda" else []
    jobs = [(stage, Step.from_json(step)) for stage, step in plan["jobs"]]
    each = places_on(cards, *plan["sharing"])
    place = plan["place"] | {"device": args.device, "cards": cards, "jobs_per_gpu": each}
    shared = [job for job in jobs if not job[0].startswith("speed.")]
    failed, left = run_jobs(shared, layout, place, each * max(len(cards), 1), args.deadline)

    ledger = Ledger(layout, (step for _, step in jobs))
    scored = filter(ledger.has, map(Path, plan["scores"]))
    _table(args.out / "trainings.tsv", _trainings(layout))
    _table(args.out / "scores.tsv", _scores(scored, plan["peers"]))
    _pack(layout, args.out)  # already now, in case a timing ends this process
    # One process takes all the timings, as starting torch for each would take longer than they do.
    for stage, step in (job for job in jobs if job not in shared and not ledger.is_current(job[1])):
        if left or time.monotonic() > args.deadline:
            left.append(step.name)
        elif all(map(Path.exists, step.inputs)):
            status = run_job(stage, str(layout.order(step.name)), json.dumps(place))
            print("FAILED" if status else "done", step.name, flush=True)
            failed += [step.name] * status
    _pack(layout, args.out)
    return _ending(failed, left)


def _pack(layout: Layout, out: Path) -> None:
    kept = ["*.tsv", "logs/**/*.log", "systems/*/*.json*"]
    kept += [f"systems/*/{name}/**/*" for name in ("translations", "details", "evaluations")]
    with ZipFile(out / "study.zip", "w", ZIP_DEFLATED) as archive:
        for file in sorted(file for pattern in kept for file in layout.root.glob(pattern)):
            if file.is_file():
                archive.write(file)


def _use_packages(bundle: Path) -> None:
    own = bundle / f"python{sys.version_info.major}.{sys.version_info.minor}"
    if own.exists():
        CHECKOUT.append(str(own))
        sys.path.insert(0, str(own))
    try:
        import langcodes, pydantic, sacrebleu  # noqa: E401, F401, I001
    except ImportError as error:
        remedy = f"Run `prepare --python {own.name.removeprefix('python')}` at home."
        raise UserError(f"This Python has no {error.name}. {remedy}") from None


def _trainings(layout: Layout) -> Iterator[list[Any]]:
    yield ["system", "update", "finished", "validation_bleu", "tokens_per_second", "route"]
    for file in sorted(layout.root.glob("systems/*/journal.jsonl")):
        if losses := select(events := read_journal(file), "loss"):
            best = max((event["bleu"] for event in events if "bleu" in event), default="")
            rate = round(median(event["tokens_per_second"] for event in losses))
            done = bool(select(events, "finished"))
            route = [event["route"] for event in events if "route" in event][-1]
            yield [file.parent.name, events[-1]["update"], done, best, rate, route]


def _scores(files: Iterable[Path], peers: dict[str, float]) -> Iterator[list[Any]]:
    from natlab.evaluation.measure import load_measures, score_rows

    yield ["system", "test", "metric", "score", "peer"]
    for system, test, metric, score, _ in score_rows(load_measures(files)):
        peer = peers.get(system, "") if metric == "bleu" else ""
        yield [system, test, metric, score, peer]


def _table(path: Path, rows: Iterable[list[Any]]) -> None:
    lines = ["\t".join(f"{v:.2f}" if isinstance(v, float) else str(v) for v in row) for row in rows]
    write_lines(path, lines)
    print("", *lines, sep="\n")


def _ending(failed: list[str], left: list[str]) -> int:
    if left:
        print(f"Out of time, with {len(left)} left to do. The same command carries on.")
    if failed:
        print(f"Failed: {', '.join(failed)}.")
    return FAILED if failed else UNFINISHED if left else 0


def _parser() -> argparse.ArgumentParser:
    def path(name: str) -> Path:
        return Path(name).resolve()

    def positive(text: str) -> int:
        if not text.isdecimal() or not int(text):
            raise argparse.ArgumentTypeError("it must be a whole number above 0")
        return int(text)

    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(required=True, metavar="STEP")
    for step in (prepare, doctor, benchmark, study):
        command = steps.add_parser(step.__name__, help=step.__doc__, description=step.__doc__)
        command.set_defaults(step=step, out=None, seconds=0)
        add = command.add_argument
        if step is not doctor:
            add("--bundle", type=path, default=ROOT / ".card", help="what travels (default: .card)")
        if step is prepare:
            add("--python", metavar="3.N", help="the node's version, to bring packages for")
            add("--study", type=path, default=STUDY.resolve(), metavar="FILE")
            add("--systems", nargs="+", metavar="NAME", help="just these, and what they need")
            continue
        add("out", type=path, metavar="FOLDER", help="for the results")
        add("--device", choices=["cuda", "cpu"], default="cuda")
        if step is not doctor:
            add("--seconds", type=positive, default=520, help="until it stops (default: 520)")
            add("--work", type=path, default=ROOT / "results/.card", help="what it carries on from")
        if step is not study:
            add("--only", nargs="+", metavar="NAME", help="just these checks or rows")
            add("--tiny", action="store_true", help="a rehearsal, whose timings mean nothing")
    return parser


if __name__ == "__main__":
    arguments = _parser().parse_args()
    arguments.deadline = time.monotonic() + arguments.seconds
    try:
        if arguments.out:
            arguments.out.mkdir(parents=True, exist_ok=True)
        sys.exit(arguments.step(arguments))
    except (UserError, OSError) as error:
        sys.exit(f"card.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
