"""Trained systems on each CPU route, from text to text through `natlab.load`, on one thread."""

import argparse
import operator
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import sacrebleu
import torch

import natlab
from benchmarks import tables
from natlab.data.read import read_lines

SINGLES, ROUNDS = 100, 3  # sentences that go one at a time; passes, after one of warm-up


def measure(
    system: Path, source: list[str], reference: list[str], shortlist: Path | None
) -> Iterator[tables.Line]:
    routes = {"pytorch": {"eager": True}, "fp32": {}, "int8": {"precision": "int8"}}
    routes |= {"int8-shortlist": {"precision": "int8", "shortlist": shortlist}} if shortlist else {}
    models = {name: natlab.load(system, device="cpu", **given) for name, given in routes.items()}
    found, seconds = {}, {name: {1: [], 128: []} for name in routes}
    for _ in range(1 + ROUNDS):
        for size, lines in [(1, source[:SINGLES]), (128, source)]:
            for name, model in models.items():
                began = time.perf_counter()
                found[name] = model.translate(lines, batch_size=size)
                seconds[name][size].append((time.perf_counter() - began) / len(lines))
    for name, lines in found.items():
        yield {
            "system": system.name,
            "route": name,
            "bleu": sacrebleu.corpus_bleu(lines, [reference]).score,
            "lines_changed": sum(map(operator.ne, lines, found["pytorch"])),
            "latency_ms": 1000 * median(seconds[name][1][1:]),
            "sentences_per_second": 1 / median(seconds[name][128][1:]),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trained", description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("systems", type=Path, nargs="+", metavar="SYSTEM_FOLDER")
    parser.add_argument("--shortlist", type=Path, metavar="FILE")
    args = parser.parse_args()
    torch.set_num_threads(1)
    texts, lines = [list(read_lines(file)) for file in (args.source, args.reference)], []
    for system in args.systems:
        for line in measure(system, *texts, args.shortlist):
            lines.append(line)
            tables.show_last(lines)


if __name__ == "__main__":
    main()
