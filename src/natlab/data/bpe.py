"""Joint BPE, learnt and applied by subword-nmt.

A piece that ends a token ends in a space. No token holds one, so joining pieces gives the tokens
back whatever they hold; subword-nmt's own mark, `@@`, occurs in real text.
"""

import io
from collections.abc import Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path

from subword_nmt.apply_bpe import encode
from subword_nmt.learn_bpe import learn_bpe

from natlab.data.read import read_lines
from natlab.errors import UserError

HEADER = "#version: 0.2"


@dataclass(frozen=True, kw_only=True)
class BpeOptions:
    merges: int = 32000
    codes: str | None = None  # a subword-nmt codes file to use, in place of learning

    def __post_init__(self) -> None:
        if self.merges < 0:
            raise ValueError("merges cannot be negative")


def learn_codes(counts: Mapping[str, int], merges: int) -> list[str]:
    """The lines of a codes file, from token counts."""
    if not any(len(token) > 1 for token in counts):
        return [HEADER]  # subword-nmt fails when there is no pair to merge
    codes = io.StringIO()
    with redirect_stderr(io.StringIO()):  # its progress bar
        learn_bpe((f"{t} {n}" for t, n in counts.items()), codes, merges, is_dict=True)
    return codes.getvalue().split("\n")[:-1]


class Bpe:
    def __init__(self, codes: Path) -> None:
        self.version = (0, 1)  # as in subword-nmt, for a file with no header
        self.ranks: dict[tuple[str, ...], int] = {}
        for number, line in enumerate(read_lines(codes), 1):
            pair = tuple(line.strip(" ").split(" "))
            if number == 1 and line.startswith("#version:"):
                self.version = (0, 2) if line.split() == HEADER.split() else (0, 1)
            elif len(pair) == 2:
                self.ranks.setdefault(pair, number)
            elif line.strip():
                raise UserError(
                    f"{codes}, line {number}: expected two pieces with a space between. "
                    "Give a codes file as `subword-nmt learn-bpe` writes it."
                )

    def split(self, token: str) -> list[str]:
        *pieces, last = encode(token, self.ranks, {}, None, "", self.version, {})
        return [*pieces, last + " "]


def join_pieces(pieces: list[str]) -> list[str]:
    return "".join(pieces).split()
