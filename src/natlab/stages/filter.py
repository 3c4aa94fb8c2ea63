"""From users' training files to clean shards, with an account of every pair."""

import hashlib
import logging
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from natlab.data import filter as filters
from natlab.data.codec import Languages
from natlab.data.held_out import write_keys
from natlab.data.parts import name_of, read_rows
from natlab.data.read import read_own_tsv
from natlab.errors import UserError
from natlab.files import read_json, write_json, write_lines
from natlab.stages.base import Job, Output, Text

SAMPLES, SAMPLE_LENGTH = 5, 300
PAIRS_AT_ONCE = 2048


@dataclass(frozen=True, kw_only=True)
class Split(Job):
    """Check a corpus, mark its repeats and cut it into shards. Two passes; 10 bytes a pair."""

    texts: list[Text]
    count: int  # of shards
    shards: Annotated[list[Path], "output"]
    origin: Output
    keys: Output

    def _pairs(self) -> Iterator[tuple[int, int, str, str]]:
        for index, text in enumerate(self.texts):
            for line, (source, target) in enumerate(read_rows(text.part), 1):
                yield index, line, " ".join(source.split()), " ".join(target.split())

    def run(self) -> None:
        keys, content = array("Q"), hashlib.sha256()

        def noted() -> Iterator[tuple[str, str]]:
            for _, _, source, target in self._pairs():
                keys.append(filters.key(source, target))
                content.update(f"{source}\t{target}\n".encode() if source or target else b"")
                yield source, target

        write_keys(self.keys, noted())
        marked = zip(self._pairs(), filters.find_repeats(keys), strict=True)
        rows = (f"{part}\t{line}\t{int(again)}\t{s}\t{t}" for (part, line, s, t), again in marked)
        for index, shard in enumerate(self.shards):
            size = len(keys) * (index + 1) // self.count - len(keys) * index // self.count
            write_lines(shard, islice(rows, size))
        files = [name_of(text.part) for text in self.texts]
        write_json(self.origin, {"files": files, "sha256": content.hexdigest()})


@dataclass(frozen=True, kw_only=True)
class Filter(Job):
    """Drop bad pairs from one shard."""

    filter: filters.FilterOptions
    languages: Languages
    raw: Path
    origin: Path
    held_out: Path
    kept: Output
    dropped: Output

    def run(self) -> None:
        files = read_json(self.origin)["files"]
        judge = filters.PairFilter(self.filter, self.languages, set(read_json(self.held_out)))
        counts: Counter[str] = Counter()
        samples: dict[str, list[dict[str, Any]]] = {reason: [] for reason in filters.REASONS}

        def judged() -> Iterator[tuple[list[str], str | None]]:
            rows = read_own_tsv(self.raw)
            while chunk := list(islice(rows, PAIRS_AT_ONCE)):
                pairs = [(source, target, repeat == "1") for _, _, repeat, source, target in chunk]
                yield from zip(chunk, judge.reasons(pairs), strict=True)

        def passing() -> Iterator[str]:
            for (part, line, _, source, target), reason in judged():
                counts[reason or "kept"] += 1
                if not reason:
                    yield f"{source}\t{target}"
                elif len(samples[reason]) < SAMPLES:
                    place = {"file": files[int(part)], "line": int(line)}
                    text = {"source": source[:SAMPLE_LENGTH], "target": target[:SAMPLE_LENGTH]}
                    samples[reason].append(place | text)

        write_lines(self.kept, passing())
        write_json(self.dropped, {"counts": counts, "samples": samples})


@dataclass(frozen=True, kw_only=True)
class FilterCounts(Job):
    """Add up what the filters dropped, and refuse an emptied corpus."""

    dropped: list[Path]
    origin: Path
    summary: Output

    def run(self) -> None:
        shards, facts = list(map(read_json, self.dropped)), read_json(self.origin)
        counts = sum((Counter(shard["counts"]) for shard in shards), Counter[str]())
        reasons, files = {r: counts[r] for r in filters.REASONS}, ", ".join(facts["files"])
        found = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        read, kept = counts.total(), counts["kept"]
        logging.info(f"Read {read:,} pairs, kept {kept:,}; dropped: {found or 0}.")
        if not kept:
            raise UserError(
                f"No training pair is left of the {read:,} in {files} "
                f"({found or 'it is empty'}). Check that source and target are the right way "
                "round, or switch a filter off under `filter`."
            )
        if kept < read / 2:
            logging.warning(f"The filters dropped over half of {files}: {found}.")
        samples = {r: [s for one in shards for s in one["samples"][r]][:SAMPLES] for r in reasons}
        totals = {"read": read, "kept": kept, "sha256": facts["sha256"]}
        write_json(self.summary, totals | {"dropped": reasons, "samples": samples})
