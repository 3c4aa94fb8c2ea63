"""`natlab translate`: from standard input to translations, n-best lists or scores."""

import sys
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from natlab.data.arriving import PIPE_SECONDS, as_they_arrive
from natlab.data.read import decode_lines, read_aligned, read_lines
from natlab.engine import inspecting
from natlab.engine.drafts import edit
from natlab.engine.translator import AHEAD, Translator

INPUT = "standard input"


def _write(lines: Iterable[str]) -> None:
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)
    sys.stdout.buffer.flush()


def answer(
    translator: Translator, drafts: Path | None, targets: Path | None, n: int | None
) -> None:
    # Detached, as Python cannot close its standard input while a thread waits on it.
    given = sys.stdin.detach()  # type: ignore[union-attr]
    lines, wait = decode_lines(given, INPUT), None if given.seekable() else PIPE_SECONDS
    batches, numbers = as_they_arrive(lines, AHEAD, wait), count(1)
    # With a second file, both are read whole, so that a missing line misaligns none.
    if drafts:
        others = list(read_lines(drafts))
        _write(edit(translator, list(lines), others))
    elif targets:
        texts = {targets: list(read_lines(targets)), INPUT: list(lines)}
        pairs = list(read_aligned([INPUT, targets], lambda name: iter(texts[name])))
        sides = ([pair[side] for pair in pairs] for side in (0, 1))
        _write(f"{score:.4f}" for score in inspecting.score(translator, *sides))
    elif n is not None:
        for lists in inspecting.nbest(translator, batches, n):
            rows = zip(lists, numbers, strict=False)
            _write(f"{number}\t{p:.4f}\t{text}" for found, number in rows for text, p in found)
    else:
        for batch in translator.batches(batches):
            _write(line.text for line in batch)
