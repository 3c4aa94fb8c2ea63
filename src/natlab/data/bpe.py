"""Joint BPE, with codes learnt by subword-nmt.

A piece that ends a token ends in a space. No token holds one, so joining pieces gives the tokens
back whatever they hold; subword-nmt's own mark, `@@`, occurs in real text.
"""

import io
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass
from heapq import nlargest
from itertools import pairwise, repeat
from operator import itemgetter
from pathlib import Path

from natlab.data.read import read_lines
from natlab.errors import UserError, not_negative

HEADER = "#version: 0.2"
END = "</w>"  # marks the end of a token in the codes
# Learning holds some 2 kB for each distinct token, and the rarest change next to nothing.
MOST_TOKENS = 1_000_000
# Splitting costs the square of a token's length. The default filters pass no longer line.
LONGEST_SPLIT = 5000
NEVER = 1 << 30  # the rank of a pair that has no code


@dataclass(frozen=True, kw_only=True)
class BpeOptions:
    merges: int = 32000
    codes: str | None = None  # subword-nmt's codes or a SentencePiece model, in place of learning

    def __post_init__(self) -> None:
        not_negative(self, "merges")


def _windows(token: str, size: int) -> list[str]:
    return [token[at : at + size] for at in range(0, len(token), size)]


def cut(counts: Mapping[str, int], longest: int) -> Counter[str]:
    """The counts, with each token cut into parts of at most `longest` characters."""
    parts: Counter[str] = Counter()
    for token, count in counts.items():
        for part in _windows(token, longest):
            parts[part] += count
    return parts


def commonest(counts: Mapping[str, int]) -> Mapping[str, int]:
    if len(counts) <= MOST_TOKENS:
        return counts
    return dict(nlargest(MOST_TOKENS, counts.items(), key=itemgetter(1)))


def learn_codes(counts: Mapping[str, int], merges: int) -> list[str]:
    """The lines of a codes file, from token counts."""
    from subword_nmt.learn_bpe import learn_bpe

    if not any(len(token) > 1 for token in counts):
        return [HEADER]  # subword-nmt fails when there is no pair to merge
    counts, codes = commonest(counts), io.StringIO()
    with redirect_stderr(io.StringIO()):  # its progress bar
        learn_bpe((f"{t} {n}" for t, n in counts.items()), codes, merges, is_dict=True)
    return codes.getvalue().split("\n")[:-1]


class Bpe:
    def __init__(self, codes: Path) -> None:
        self.end_apart = True  # version 0.1, which a file with no header is
        self.ranks: dict[tuple[str, ...], int] = {}
        for number, line in enumerate(self._lines(codes), 1):
            pair = tuple(line.strip(" ").split(" "))
            if number == 1 and line.startswith("#version:"):
                self.end_apart = line.split() != HEADER.split()
            elif len(pair) == 2:
                self.ranks.setdefault(pair, number)
            elif line.strip():
                raise UserError(
                    f"{codes}, line {number}: expected two pieces with a space between. "
                    "Give a codes file as `subword-nmt learn-bpe` writes it."
                )

    def _lines(self, codes: Path) -> Iterable[str]:
        return read_lines(codes)

    def split(self, token: str) -> list[str]:
        """The pieces that subword-nmt gives. Its own loop looks every pair up again after each
        merge; this one, only the two new ones."""
        if len(token) > LONGEST_SPLIT:
            windows = map(self.split, _windows(token, 100))
            *pieces, last = (piece.rstrip(" ") for window in windows for piece in window)
            return [*pieces, last + " "]
        rank = self.ranks.get
        parts = [*token, END] if self.end_apart else [*token[:-1], token[-1] + END]
        ranks = list(map(rank, pairwise(parts), repeat(NEVER)))
        while ranks and (best := min(ranks)) < NEVER:
            while best in ranks:
                at = ranks.index(best)
                del ranks[at]
                merged = parts[at] = parts[at] + parts.pop(at + 1)
                if at:
                    ranks[at - 1] = rank((parts[at - 1], merged), NEVER)
                if at < len(ranks):
                    ranks[at] = rank((merged, parts[at + 1]), NEVER)
        last = parts.pop()[: -len(END)] or parts.pop()
        return [*parts, last + " "]
