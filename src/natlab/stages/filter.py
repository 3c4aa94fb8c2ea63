"""From users' training files to clean shards, with an account of every pair."""

import hashlib
import logging
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from natlab.data import filter as filters
from natlab.data.codec import Languages
from natlab.data.held_out import write_keys
from natlab.data.losses import check_losses
from natlab.data.read import read_own_tsv
from natlab.data.spec import name_of, read_rows
from natlab.data.usual import Usual, sampled
from natlab.files import read_json, write_json, write_lines
from natlab.stages.base import Job, Output, Text

SAMPLES, SAMPLE_LENGTH = 5, 300
PAIRS_AT_ONCE = 2048


@dataclass(frozen=True, kw_only=True)
class Split(Job):
    """Check a corpus, measure it, mark its repeats and shard it. Two passes; 10 bytes a pair."""

    texts: list[Text]
    shard_count: int
    shards: Annotated[list[Path], "output"]
    origin: Output
    keys: Output

    def _pairs(self) -> Iterator[tuple[int, int, str, str]]:
        for index, text in enumerate(self.texts):
            for line, (source, target) in enumerate(read_rows(text.spec), 1):
                yield index, line, " ".join(source.split()), " ".join(target.split())

    def run(self) -> None:
        keys, content = array("Q"), hashlib.sha256()

        def noted() -> Iterator[tuple[str, str]]:
            for _, _, source, target in self._pairs():
                keys.append(filters.key(source, target))
                content.update(f"{source}\t{target}\n".encode() if source or target else b"")
                yield source, target

        write_keys(self.keys, noted())
        repeats, sample = filters.find_repeats(keys), []
        chosen = sampled(np.frombuffer(keys, dtype=np.uint64), repeats)

        def marked() -> Iterator[str]:
            for place, (file_number, line, source, target) in enumerate(self._pairs()):
                if place in chosen:
                    sample.append((source, target))
                yield f"{file_number}\t{line}\t{int(repeats[place])}\t{source}\t{target}"

        rows = marked()
        for index, shard in enumerate(self.shards):
            size = (
                len(keys) * (index + 1) // self.shard_count - len(keys) * index // self.shard_count
            )
            write_lines(shard, islice(rows, size))
        files = [name_of(text.spec) for text in self.texts]
        usual = asdict(Usual.measure(sample))
        write_json(self.origin, {"files": files, "sha256": content.hexdigest(), "usual": usual})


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
        facts, held_out = read_json(self.origin), set(read_json(self.held_out))
        judge = filters.PairFilter(self.filter, self.languages, held_out, Usual(**facts["usual"]))
        counts: Counter[str] = Counter()
        samples: dict[str, list[dict[str, Any]]] = {reason: [] for reason in filters.REASONS}

        def judged() -> Iterator[tuple[list[str], str | None]]:
            rows = read_own_tsv(self.raw)
            while chunk := list(islice(rows, PAIRS_AT_ONCE)):
                pairs = [(source, target, repeat == "1") for _, _, repeat, source, target in chunk]
                yield from zip(chunk, judge.reasons(pairs), strict=True)

        def passing() -> Iterator[str]:
            for (file_number, line, _, source, target), reason in judged():
                counts[reason or "kept"] += 1
                if not reason:
                    yield f"{source}\t{target}"
                elif len(samples[reason]) < SAMPLES:
                    place = {"file": facts["files"][int(file_number)], "line": int(line)}
                    text = {"source": source[:SAMPLE_LENGTH], "target": target[:SAMPLE_LENGTH]}
                    samples[reason].append(place | text)

        write_lines(self.kept, passing())
        write_json(self.dropped, {"counts": counts, "samples": samples})


@dataclass(frozen=True, kw_only=True)
class FilterCounts(Job):
    """Add up what the filters dropped, and stop if that is most of the corpus."""

    filter: filters.FilterOptions
    languages: Languages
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
        samples = {r: [s for one in shards for s in one["samples"][r]][:SAMPLES] for r in reasons}
        pairs = {r: [(s["source"], s["target"]) for s in some] for r, some in samples.items()}
        check_losses(files, counts, pairs, self.filter, self.languages)
        totals = {"read": read, "kept": kept, "sha256": facts["sha256"]}
        write_json(self.summary, totals | {"dropped": reasons, "samples": samples})
