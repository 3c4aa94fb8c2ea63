"""Sentence scores that cost time or money, kept by content.

Jobs on several nodes share the folder, and network disks do not keep a database's writers apart.
So each job appends to a file of its own, and reads everyone's. A line is a key, a tab and a score.
"""

import hashlib
import os
import re
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from natlab.errors import UserError
from natlab.files import canonical, fingerprint, writing

ANY_SCORER = "any"  # starts the name of a file whose keys may be any scorer's
# A line that a kill has cut short lacks its end, and may lack a digit.
WHOLE_SCORE = re.compile(rb"-?\d+(\.\d+)?(e[-+]\d+)?\n")


class Segment(NamedTuple):
    source: str | None
    reference: str | None
    translation: str


def _new_file(folder: Path, scorer: str) -> Path:
    return folder / f"{scorer}-{time.time_ns()}-{uuid.uuid4().hex[:8]}.tsv"


def _line(key: str, score: float) -> str:
    return f"{key}\t{float(score)!r}\n"


def _migrate(folder: Path) -> None:
    """Move the scores of natlab 0.1.0's database into the folder. Their keys stay the same."""
    old = folder.with_name(f"{folder.name}.sqlite")
    if not old.exists():
        return
    with FileLock(folder / ".lock"):
        if not old.exists():  # another job was quicker
            return
        try:
            with closing(sqlite3.connect(old, timeout=120)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS scores_v1 (key, score)")
                with writing(_new_file(folder, ANY_SCORER)) as file:
                    rows = database.execute("SELECT key, score FROM scores_v1")
                    file.writelines(_line(key.hex(), score) for key, score in rows)
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"Cannot read the scores cached in {old}: {error}. Restore the file from a "
                "backup, or delete it to have its sentences scored again."
            ) from None
        old.unlink()


class ScoreCache:
    """`scorer` is all that a score depends on besides its segment. Any thread may call it."""

    def __init__(self, folder: Path, scorer: Any) -> None:
        self.folder, self.scorer, self.name = folder, canonical(scorer), fingerprint(scorer)
        self.own, self.lock = _new_file(folder, self.name), threading.Lock()
        _migrate(folder)

    def _key(self, segment: Segment) -> str:
        return hashlib.sha256((self.scorer + canonical(segment)).encode()).hexdigest()

    def get(self, segments: Iterable[Segment]) -> dict[Segment, float]:
        """The scores of those segments that have one. Of two scores, the older file's counts."""
        wanted = {self._key(segment).encode(): segment for segment in segments}
        found = {}
        for name in (ANY_SCORER, self.name) if wanted else ():
            for path in sorted(self.folder.glob(f"{name}-*.tsv")):
                with path.open("rb") as file:
                    for key, _, score in (line.partition(b"\t") for line in file):
                        if key in wanted and WHOLE_SCORE.fullmatch(score):
                            found[wanted.pop(key)] = float(score)
        return found

    def put(self, scores: Mapping[Segment, float]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.lock, self.own.open("a", encoding="ascii", newline="\n") as file:
            file.writelines(_line(self._key(segment), score) for segment, score in scores.items())
            file.flush()
            os.fsync(file.fileno())
