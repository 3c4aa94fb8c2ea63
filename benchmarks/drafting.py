"""Drafting searches beside their judge's greedy search: compiled, one sentence at a time, on one
thread. The searches take turns at the same few sentences."""

import argparse
import operator
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median

import torch

from benchmarks import tables
from natlab.data.read import read_lines
from natlab.engine.device import Runtime
from natlab.engine.options import InferenceOptions
from natlab.engine.timing import rounds_in_turn
from natlab.translators import load_folder

SENTENCES, TURN, ROUNDS = 200, 10, 3  # from the file's start; in one turn; passes over them all


def measure(systems: list[Path], lines: list[str], precision: str) -> Iterator[tables.Line]:
    """The first system is the judge."""
    runtime = Runtime(torch.device("cpu"), compile_after=0)
    inference = InferenceOptions(batch_size=1, precision=precision)
    sides = [
        load_folder(system / "model", inference, runtime).translator({} if index else {"beam": 1})
        for index, system in enumerate(systems)
    ]
    found = [list(side(lines)) for side in sides]
    texts = [[line.text for line in translations] for translations in found]
    sources = [part for line in lines for part in sides[0].sources(line)]
    blocks = [sources[start : start + TURN] for start in range(0, len(sources), TURN)]
    rounds = list(islice(rounds_in_turn([(side, blocks) for side in sides]), ROUNDS))
    for index, system in enumerate(systems):
        details = [part for line in found[index] for part in line.details or [{}]]
        tokens, passes = (sum(d.get(k, 1) for d in details) for k in ("output_tokens", "at_passes"))
        ratios = [seconds[0] / seconds[index] for seconds in rounds]
        yield {
            "system": system.name,
            "precision": precision,
            "route": sides[index].route(),
            "tokens_a_pass": tokens / passes,
            "latency_ms": 1000 * median(seconds[index] for seconds in rounds) / len(sources),
            "ratio": median(ratios),
            "spread": tables.spread(ratios),
            "lines_changed": sum(map(operator.ne, texts[index], texts[0])),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drafting", description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("judge", type=Path, metavar="AT_FOLDER")
    parser.add_argument("systems", type=Path, nargs="+", metavar="SYSTEM_FOLDER")
    args = parser.parse_args()
    torch.set_num_threads(1)
    source, lines = list(islice(read_lines(args.source), SENTENCES)), []
    for precision in ("fp32", "int8"):
        for line in measure([args.judge, *args.systems], source, precision):
            lines.append(line)
            tables.show_last(lines)


if __name__ == "__main__":
    main()
