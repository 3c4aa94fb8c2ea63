"""Keeping the validation and test sets out of the training data, and counting what is left in."""

import logging
from dataclasses import dataclass
from pathlib import Path

from natlab.data.filter import loose_keys
from natlab.data.held_out import find_keys, sought_keys
from natlab.data.read import read_own_tsv
from natlab.data.sets import TextSet
from natlab.files import read_json, write_json
from natlab.stages.base import Job, Output, Text


@dataclass(frozen=True, kw_only=True)
class HeldOut(Job):
    """List the held-out sentences that a corpus has. A test set with none changes nothing."""

    texts: list[Text]
    by_source: bool
    keys: Path
    found: Output

    def run(self) -> None:
        rows = (row for text in self.texts for row in TextSet.read(text.spec).rows())
        write_json(self.found, sorted(find_keys(self.keys, sought_keys(rows, self.by_source))))


@dataclass(frozen=True)
class Filtered:
    name: str
    keys: Path
    held_out: Path
    shards: list[Path]

    def holds(self, sources: set[int]) -> set[int]:
        sought = find_keys(self.keys, sources) - set(read_json(self.held_out))
        rows = (row for shard in self.shards if sought for row in read_own_tsv(shard))
        return sought.intersection(loose_keys(source, "")[0] for source, _ in rows)


@dataclass(frozen=True, kw_only=True)
class Overlap(Job):
    """Count a test set's sources that each filtered corpus still has, with any target."""

    test: Path
    corpora: list[Filtered]
    result: Output

    def run(self) -> None:
        sources = TextSet.load(self.test).sources or []
        keys = [loose_keys(source, "")[0] for source in sources if source.strip()]
        found = {corpus.name: corpus.holds(set(keys)) for corpus in self.corpora}
        counts = {name: sum(key in held for key in keys) for name, held in found.items()}
        if count := sum(any(key in held for held in found.values()) for key in keys):
            logging.warning(
                f"{count:,} sources of the test set {self.test.name} are in the training data."
            )
        write_json(self.result, {"lines": len(sources), "in_training": count, "corpora": counts})
