"""`python -m benchmarks.scale FOLDER MILLIONS...`: what preparing a large corpus costs.

It needs about 1.5 GB in FOLDER for each million pairs. With `--larger-than-memory`, it then copies
the last corpus's ids until they outgrow the machine's memory, and times a training's start on them.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks.sentences import news
from natlab.files import write_lines

MILLION = 10**6
NATLAB = Path(sys.executable).with_name("natlab")


def corpus(pairs: int) -> Iterator[str]:
    """Real news pairs again and again, each with a number and a compound put in. So nearly all are
    distinct, and the distinct tokens keep growing, roughly as the root of the corpus's size."""
    rng, real = random.Random(0), news()
    nouns = sorted({w for source, _ in real for w in source.split() if w.istitle() and w.isalpha()})
    for index in range(pairs):
        source, target = rng.choice(real)
        rank = rng.randrange(1 + 200 * int(index**0.5))
        word = nouns[rank % len(nouns)] + nouns[rank * 7919 // 1000 % len(nouns)].lower()
        number = rng.randrange(3000)
        yield f"{source} {word} {number}\t{target} {number}"


def prepare(folder: Path, millions: float) -> Path:
    name, pairs = f"{millions:g}M", int(millions * MILLION)
    write_lines(folder / f"{name}.tsv", corpus(pairs))
    write_lines(folder / "valid.tsv", map("\t".join, news()[:20]))
    study = {"name": name, "source": "de", "target": "en", "shards": -(-pairs // MILLION)}
    study |= {"preset": "classic", "train": {"tsv": f"{name}.tsv"}, "valid": {"tsv": "valid.tsv"}}
    study |= {"tests": {"test": {"tsv": "valid.tsv"}}, "systems": {"at": {"method": "at"}}}
    write_lines(folder / f"{name}.yaml", [json.dumps(study)])
    summary = f"results/{name}/data/corpora/train/corpus.json"
    command = [NATLAB, "run", f"{name}.yaml", summary, "--cores", "1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)

    used = defaultdict(list)
    for log in (logs := folder / "results" / name / "logs").rglob("*.log"):
        if found := re.search(r"([\d.]+) s of CPU time, (\d+) MiB", log.read_text()):
            used[Path(log.relative_to(logs).parts[0]).stem].append((float(found[1]), int(found[2])))
    for rule in ("split", "filter", "tokenise", "bpe", "encode", "corpus"):
        seconds, peaks = zip(*used[rule], strict=True)
        print(
            f"{name}\t{rule}\t{len(seconds)} jobs\t{sum(seconds):.0f} s\t{max(peaks)} MiB",
            flush=True,
        )
    return folder / "results" / name


def start_training(results: Path) -> None:
    """From opening the corpus to the first batch, for Transformer-base, with a cold page cache."""
    shards, copies = sorted(results.glob("data/corpora/train/ids/*")), []
    memory, size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), 0
    for number in count():
        copies.append(
            shutil.copytree(shards[number % len(shards)], results / "copies" / str(number))
        )
        for file in copies[-1].iterdir():
            size += file.stat().st_size
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if size > 1.1 * memory:
            break

    from natlab.data.shards import Corpus
    from natlab.engine.device import open_runtime
    from natlab.engine.options import TrainingOptions
    from natlab.engine.train import Trainer, Training
    from natlab.methods import find_method
    from natlab.methods.base import Blueprint, NoOptions
    from natlab.parts.options import ModelOptions

    began, pairs = time.perf_counter(), Corpus(copies)
    plan = Blueprint(
        method=find_method("at"), shape=ModelOptions(), options=NoOptions(), vocabulary_size=40_000
    )
    training = Training(
        blueprint=plan,
        options=TrainingOptions(),
        corpus=pairs,
        seed=1,
        folder=results / "start",
        validate=lambda _: 0.0,
    )
    next(Trainer(training, open_runtime("cpu")).stream)
    seconds = time.perf_counter() - began
    print(f"{len(pairs):,} pairs in {size / 1e9:.0f} GB; the memory holds {memory / 1e9:.0f} GB")
    print(f"first batch after {seconds:.1f} s")
    shutil.rmtree(results / "copies")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("millions", type=float, nargs="+")
    parser.add_argument("--larger-than-memory", action="store_true")
    given = parser.parse_args()
    prepared = [prepare(given.folder, millions) for millions in given.millions]
    if given.larger_than_memory:
        start_training(prepared[-1])
