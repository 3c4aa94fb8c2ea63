"""Tokenising and applying BPE on one core. Each pass starts its processes afresh, on the clock."""

import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.job import Timing
from benchmarks.process import call, one_core
from natlab.data.bpe import learn_codes
from natlab.data.codec import CODES, VOCABULARY, Codec, Languages
from natlab.data.read import read_lines
from natlab.data.shards import Corpus
from natlab.data.vocabulary import FIRST_WORD
from natlab.files import read_json, write_lines
from natlab.stages.encode import CodecFiles, Encode, LearnBpe, Tokenise

PEER = "sacremoses | subword-nmt"
LANGUAGES = Languages(source="de", target="en")
# The sacremoses command without XML escapes: with a current click, its -x cannot turn them off.
SACREMOSES = "from sacremoses.cli import cli; cli(default_map={'tokenize': {'xml_escape': False}})"
# One subword-nmt for both languages, so that they share its cache as they share natlab's.
PIPELINE = f"""for side in de en; do "$0" -c "{SACREMOSES}" -l $side -j 1 -q tokenize < $side
    done | "$(dirname "$0")/subword-nmt" apply-bpe -c {CODES} > pieces"""


def _tokenise(folder: Path) -> None:
    text, tokens, counts = folder / "text", folder / "tokens", folder / "counts"
    Tokenise(languages=LANGUAGES, text=text, tokens=tokens, counts=counts).run()


def ours(folder: Path) -> None:
    _tokenise(folder)
    codec = CodecFiles.within(folder, LANGUAGES)
    Encode(tokens=folder / "tokens", codec=codec, ids=folder / "ids").run()


def _learn(folder: Path, merges: int) -> None:
    _tokenise(folder)
    # Learning is not timed, and from the commonest words it takes seconds.
    common = dict(Counter(read_json(folder / "counts")).most_common(merges))
    write_lines(folder / "learnt", learn_codes(common, merges))
    LearnBpe(
        merges=merges,
        given=folder / "learnt",
        languages=LANGUAGES,
        counts=[folder / "counts"],
        codes=folder / CODES,
        vocabulary=folder / VOCABULARY,
    ).run()


def _pieces(folder: Path) -> list[list[str]]:
    """natlab's ids as subword-nmt would spell them: all sources, then all targets."""
    corpus, pieces = Corpus([folder / "ids"]), Codec(folder).vocabulary.pieces
    stored = corpus.read([(0, len(corpus))])
    names = [piece[:-1] if piece.endswith(" ") else f"{piece}@@" for piece in pieces]
    spans = zip(stored.starts.T.flat, stored.lengths.T.flat, strict=True)
    return [[names[i] for i in stored.ids[at + 1 : at + n - 1] - FIRST_WORD] for at, n in spans]


def measure(pairs: list[tuple[str, ...]], merges: int, repeats: int, alone: bool) -> list[Timing]:
    with TemporaryDirectory() as name, one_core():
        folder = Path(name)
        write_lines(folder / "text", map("\t".join, pairs))
        for language, lines in zip(("de", "en"), zip(*pairs, strict=True), strict=True):
            write_lines(folder / language, lines)
        _learn(folder, merges)
        tools = {"natlab": partial(call, sys.executable, "prepare.ours", folder)}
        if not alone:
            command = ["sh", "-c", PIPELINE, sys.executable]
            tools[PEER] = partial(subprocess.run, command, cwd=folder, check=True)
        seconds: dict[str, list[float]] = {tool: [] for tool in tools}
        for tool in [*tools] * repeats:
            began = time.perf_counter()
            tools[tool]()
            seconds[tool].append(time.perf_counter() - began)
        pieces = _pieces(folder)
        assert alone or pieces == [line.split() for line in read_lines(folder / "pieces")]
    counts = {"sentences": len(pieces), "tokens": sum(map(len, pieces))}
    return [Timing(tool=tool, seconds=seconds[tool], **counts) for tool in tools]
