"""Token shards: flat files of ids that training maps into memory.

A shard is a folder. `ids` holds int32 ids: a source, its target, the next source and so on, each
between BOS and EOS. `ends` holds where each of them ends, as int64, after a leading 0.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from natlab.data.vocabulary import BOS, EOS, PAD
from natlab.files import digest, replacing

type Pair = tuple[Sequence[int], Sequence[int]]


def write_shard(folder: Path, pairs: Iterable[Pair]) -> None:
    with replacing(folder) as partial:
        partial.mkdir()
        with (partial / "ids").open("wb") as ids, (partial / "ends").open("wb") as ends:
            end = 0
            ends.write(array("q", [end]))
            for source, target in pairs:
                ids.write(array("i", [BOS, *source, EOS, BOS, *target, EOS]))
                middle = end + len(source) + 2
                end = middle + len(target) + 2
                ends.write(array("q", [middle, end]))


def digest_shards(folders: Iterable[Path]) -> str:
    """The same for the same pairs, however they are sharded."""
    return digest(*(folder / "ids" for folder in folders))


@dataclass(frozen=True)
class Pairs:
    """Some pairs, in memory."""

    ids: np.ndarray  # [tokens]
    starts: np.ndarray  # [pairs, 2] of source and target
    lengths: np.ndarray  # [pairs, 2]

    def padded(self, rows: np.ndarray, side: int) -> np.ndarray:  # [rows] -> [rows, longest]
        lengths = self.lengths[rows, side, None]
        column = np.arange(lengths.max())
        ids = self.ids.take(self.starts[rows, side, None] + column, mode="clip")
        return np.where(column < lengths, ids, PAD).astype(np.int64)


def _mapped(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    return np.memmap(folder / "ids", np.int32, "r"), np.memmap(folder / "ends", np.int64, "r")


class Corpus:
    """Shards seen as one list of pairs. Opening it reads nothing, and a shard is mapped only while
    it is read: a scheduler counts mapped pages as the job's memory."""

    def __init__(self, folders: Sequence[Path]) -> None:
        sizes = {folder: (folder / "ends").stat().st_size // 16 for folder in folders}
        self.folders = [folder for folder in folders if sizes[folder]]
        self.firsts = np.cumsum([0] + [sizes[folder] for folder in self.folders])

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def length_counts(self) -> tuple[Counter[int], Counter[int]]:
        """How many sources, and how many targets, have each length."""
        totals = Counter[int](), Counter[int]()
        for _, ends in map(_mapped, self.folders):
            for total, lengths in zip(totals, np.diff(ends).reshape(-1, 2).T, strict=True):
                total.update({n: c for n, c in enumerate(np.bincount(lengths).tolist()) if c})
        return totals

    def read(self, spans: Iterable[tuple[int, int]]) -> Pairs:
        """The pairs from each start up to each stop."""
        id_parts, length_parts, mapped = [], [], lru_cache(1)(_mapped)
        for start, stop in spans:
            while start < min(stop, len(self)):
                shard = int(self.firsts.searchsorted(start, side="right")) - 1
                ids, ends = mapped(self.folders[shard])
                first = self.firsts[shard]
                edges = np.asarray(ends[2 * (start - first) : 2 * (stop - first) + 1])
                id_parts.append(np.array(ids[edges[0] : edges[-1]]))
                length_parts.append(np.diff(edges))
                start += len(edges) // 2
        lengths = np.concatenate(length_parts)
        starts = lengths.cumsum() - lengths
        return Pairs(np.concatenate(id_parts), starts.reshape(-1, 2), lengths.reshape(-1, 2))
