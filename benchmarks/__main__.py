"""Time natlab beside its peers. Only a whole run writes to results/; any run prints its table."""

import argparse
import sys
from collections.abc import Collection
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

import torch

from benchmarks import tables, wide, with_natlab
from benchmarks.bench import Bench
from benchmarks.counts import ESTIMATES
from benchmarks.job import Machine, in_turn
from benchmarks.process import PEERS, ROOT
from benchmarks.rows import NATIVE, cpu_rows, gpu_rows
from natlab.errors import UserError

type Tables = dict[str, list[tables.Line]]


def _chosen(names: Collection[str], only: list[str] | None) -> list[str]:
    if unknown := {o for o in only or () if not any(fnmatchcase(name, o) for name in names)}:
        raise UserError(f"No work is named {min(unknown)}. Choose among: {', '.join(names)}.")
    return [name for name in names if not only or any(fnmatchcase(name, o) for o in only)]


def compare(bench: Bench, device: str, only: list[str] | None) -> Tables:
    rows = {row.name: row for row in (cpu_rows() if device == "cpu" else gpu_rows())}
    chosen = [rows[name] for name in _chosen(rows, only)]
    if not bench.alone and any(row.theirs for row in chosen) and not PEERS.exists():
        raise UserError("The peers are not installed. Run `make bench`, or pass --ours-only.")
    has_text_tools = all(map(find_spec, ["sacrebleu", "sacremoses", "subword_nmt"]))
    lines, details = [], []
    for row in chosen:
        if row.ours is None and not has_text_tools:
            print(f"Left out: {row.name} needs all of natlab's dependencies.", file=sys.stderr)
            continue
        timings = bench(row)
        lines.append(tables.comparison(row, device, *timings))
        details += [tables.details(row.name, device, row.unit, timing) for timing in timings]
        tables.show_last(lines)
    native = [line for line in lines if line["work"] in NATIVE and line["ratio"]]
    if len(native) == len(NATIVE):
        mean = geometric_mean(line["ratio"] for line in native)
        lines.append(dict.fromkeys(native[0]) | {"work": "at-int8", "ratio": mean, "target": 2})
        tables.show_last(lines)
    return {"bench.tsv": lines, "bench-details.tsv": details}


def go_wide(bench: Bench, device: str, only: list[str] | None) -> Tables:
    works, lines = wide.works(), []
    for name in _chosen(works, only):
        job = bench.job(*works[name])
        unit = "tokens/s" if job.decode is None else "sentences/s"
        lines.append(tables.details(name, device, unit, *in_turn([with_natlab.measure(job)])))
        tables.show_last(lines)
    return {"bench-wide.tsv": lines}


def estimate(only: list[str] | None) -> Tables:
    lines = []
    for name in _chosen(ESTIMATES, only):
        lines.append(tables.estimate(name, ESTIMATES[name]))
        tables.show_last(lines)
    return {"bench-estimates.tsv": lines}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", metavar="WORK", help="just these rows; 'at-int8-*' is several")
    add("--ours-only", action="store_true", help="no peers; needs only torch and numpy")
    add("--wide", action="store_true", help="natlab alone: every method and every search")
    add("--estimates", action="store_true", help="count a GPU's work; needs no GPU")
    add("--smoke", action="store_true", help="a tiny size that tests the benchmark, not speed")
    add("--device", choices=["cpu", "cuda"], help="default: a GPU if there is one")
    add("--threads", type=int, default=2, help="for each tool (default: 2)")
    add("--out", type=Path, metavar="FOLDER", help="write the tables here, whatever the run")
    args = parser.parse_args()
    kind = args.device or ("cuda" if torch.cuda.is_available() else "cpu")
    if kind == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if args.threads < 1:
        parser.error("--threads must be at least 1")
    device = "cpu" if kind == "cpu" else torch.cuda.get_device_name()
    bench = Bench(Machine(device=kind, threads=args.threads), args.smoke, args.ours_only)
    whole = not (args.only or args.smoke or (args.ours_only and not args.wide))
    try:
        if args.estimates:
            found = estimate(args.only)
        else:
            found = (go_wide if args.wide else compare)(bench, device, args.only)
            found |= estimate(None) if whole and not args.wide and find_spec("triton") else {}
    except UserError as error:
        sys.exit(str(error))
    if folder := args.out or (ROOT / "results" if whole else None):
        for name, lines in found.items():
            if lines:
                tables.write(folder / name, lines)


if __name__ == "__main__":
    main()
