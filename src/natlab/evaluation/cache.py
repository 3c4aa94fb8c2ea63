"""Sentence scores that cost time or money, kept by content."""

import hashlib
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from natlab.files import canonical


class Segment(NamedTuple):
    source: str | None
    reference: str | None
    translation: str


class ScoreCache:
    """`scorer` is all that a score depends on besides its segment. Any thread may call it."""

    def __init__(self, path: Path, scorer: Any) -> None:
        self.path, self.scorer = path, canonical(scorer)
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(self._connect()) as database:
            database.execute("CREATE TABLE IF NOT EXISTS scores_v1 (key BLOB PRIMARY KEY, score)")

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=120)

    def _key(self, segment: Segment) -> bytes:
        return hashlib.sha256((self.scorer + canonical(segment)).encode()).digest()

    def get(self, segments: Iterable[Segment]) -> dict[Segment, float]:
        """The scores of those segments that have one."""
        with closing(self._connect()) as database:
            query = "SELECT score FROM scores_v1 WHERE key = ?"
            rows = ((s, database.execute(query, [self._key(s)]).fetchone()) for s in segments)
            return {segment: row[0] for segment, row in rows if row}

    def put(self, scores: Mapping[Segment, float]) -> None:
        rows = [(self._key(segment), score) for segment, score in scores.items()]
        with closing(self._connect()) as database, database:
            database.executemany("INSERT OR REPLACE INTO scores_v1 VALUES (?, ?)", rows)
