"""Finding a test set's sentences in a training corpus, without reading the corpus again."""

import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from natlab.data.filter import loose_keys
from natlab.files import replacing

KEYS_AT_ONCE = 1 << 20


def write_keys(path: Path, pairs: Iterable[tuple[str, str]]) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(struct.pack("<QQ", *loose_keys(*pair)) for pair in pairs)


def sought_keys(rows: Iterable[tuple[str, ...]], by_source: bool) -> set[int]:
    """Of each source with each of its references, or alone."""
    keys: set[int] = set()
    for source, *references in rows:
        if by_source or not references:
            keys.update(loose_keys(source, "")[:1] if source.strip() else [])
        keys.update(loose_keys(source, reference)[1] for reference in references)
    return keys


def find_keys(path: Path, sought: set[int]) -> set[int]:
    wanted, found = np.fromiter(sought, np.uint64, len(sought)), set[int]()
    with path.open("rb") as file:
        while len(keys := np.fromfile(file, "<u8", KEYS_AT_ONCE)):
            found.update(keys[np.isin(keys, wanted)].tolist())
    return found
