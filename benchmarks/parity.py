"""Train one method on Multi30k with natlab or with fairseq, on one thread, and print its BLEU.

fairseq gets natlab's pieces, and the very batches that natlab trains on, in their order.
"""

import argparse
import subprocess
import sys
from contextlib import chdir
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import sacrebleu

from benchmarks import tables
from benchmarks.process import PEERS, ROOT, call
from natlab.config.file import read_yaml
from natlab.config.schema import StudyEntry
from natlab.data.codec import Codec
from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.data.shards import Corpus
from natlab.engine.batching import Batches
from natlab.engine.journal import read_journal, select
from natlab.engine.options import TrainingOptions
from natlab.files import write_json, write_lines
from natlab.layout import TRAIN, Layout
from natlab.methods import find_method
from natlab.methods.base import Blueprint
from natlab.parts.options import ModelOptions
from natlab.settings import checked

STUDY, TEST = ROOT / "benchmarks/parity.yaml", "test2016"
type Study = dict[str, Any]


def _make(study: Study, method: str, *targets: Path) -> None:
    write_json(Path("study.yaml"), study | {"systems": {method: study["systems"][method]}})
    command = [Path(sys.executable).with_name("natlab"), "run", "study.yaml", *targets]
    subprocess.run([*command, "--cores", "1"], check=True, stdout=sys.stderr)


def with_natlab(study: Study, method: str, layout: Layout) -> tuple[list[str], float]:
    """The translations, and the seconds that an update took."""
    system = layout.system(method)
    _make(study, method, system.translation(TEST))
    rates = [e["updates_per_second"] for e in select(read_journal(system.journal), "loss")]
    return list(read_lines(system.translation(TEST))), sum(1 / r for r in rates) / len(rates)


def with_fairseq(study: Study, method: str, layout: Layout) -> tuple[list[str], float]:
    shard = layout.corpus(TRAIN).shard("ids", 0)  # Multi30k fits in one
    _make(study, "cmlm", shard, layout.test(TEST))
    shape = checked(ModelOptions, study["model"])
    training = checked(TrainingOptions, study["training"])
    codec, cmlm = Codec(layout.data), find_method("cmlm")
    size = len(codec.vocabulary)
    model = Blueprint(
        method=cmlm, shape=shape, options=cmlm.Options(), vocabulary_size=size
    ).build()
    stream = Batches(Corpus([shard]), model, training.batch_tokens, study["seed"], dict)
    ids, seconds = call(
        PEERS,
        "with_fairseq.train_and_translate",
        method,
        {"seed": study["seed"], **asdict(shape), **asdict(training), **asdict(cmlm.Decode())},
        size,
        list(islice(stream, training.updates)),
        list(map(codec.encode, TextSet.load(layout.test(TEST)).sources)),
    )
    return [codec.decode([row]) for row in ids], seconds


def main() -> None:
    study, tools = read_yaml(STUDY), {"natlab": with_natlab, "fairseq": with_fairseq}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.parity", description=__doc__)
    parser.add_argument("tool", choices=tools)
    parser.add_argument("method", choices=study["systems"])
    parser.add_argument("--updates", type=int, default=study["training"]["updates"])
    parser.add_argument("--seed", type=int, default=StudyEntry.seed)
    parser.add_argument("--out", type=Path, default=Path("results/parity"), metavar="FOLDER")
    args = parser.parse_args()
    if args.tool == "fairseq" and not PEERS.exists():
        sys.exit("fairseq is not installed. Run `make .venv-peers/.installed`.")
    training = study["training"]
    training |= {"updates": args.updates, "warmup": min(training["warmup"], args.updates // 2)}
    folder, layout = args.out / f"{args.tool}-{args.method}", Layout(study["name"])
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        lines, seconds = tools[args.tool](study | {"seed": args.seed}, args.method, layout)
        write_lines(Path(f"{TEST}.txt"), lines)
        references = TextSet.load(layout.test(TEST)).references
    line = {key: getattr(args, key) for key in ("tool", "method", "updates", "seed")}
    line["bleu"] = sacrebleu.corpus_bleu(lines, references).score
    line["chrf"] = sacrebleu.corpus_chrf(lines, references).score
    tables.show_last([line | {"seconds_an_update": seconds}])


if __name__ == "__main__":
    main()
