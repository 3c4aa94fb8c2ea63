"""Looking after an MLflow database in SQLite. MLflow has no call for any of this."""

import sqlite3
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")  # the last, as for a missing table


def _folder(uri: str) -> Path:
    return Path(unquote(urlsplit(uri).path))


def set_aside_if_damaged(database: Path) -> None:
    """Everything in it came from the studies' results, and is published again."""
    with closing(sqlite3.connect(database)) as connection:
        try:
            connection.execute("SELECT 1 FROM experiments")
            if connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                return
        except sqlite3.DatabaseError as error:
            if not error.sqlite_errorname.startswith(DAMAGE):
                return
    names = (database.with_name(f"{database.name}.damaged-{n}") for n in count(1))
    kept = database.rename(next(name for name in names if not name.exists()))
    print(
        f"natlab: {database} is damaged, and has been moved to {kept}. Each study fills a new one "
        "when it is next run.",
        file=sys.stderr,
    )


def relocate(database: Path, artifacts: Path, copied: bool) -> None:
    """MLflow keeps absolute paths to artifacts. Point them at this project's, if they lead nowhere
    or if the database is `copied` along with its project."""
    with closing(sqlite3.connect(database)) as connection, connection, suppress(sqlite3.Error):
        rows = connection.execute("SELECT experiment_id, artifact_location FROM experiments")
        for experiment, old in rows.fetchall():
            new = f"{artifacts.resolve().as_uri()}/{old.rpartition('/')[2]}"
            ours = old.startswith("file:") and _folder(old).parent.name == artifacts.name
            if ours and old != new and (copied or not _folder(old).exists()):
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    (new, experiment),
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                    "WHERE experiment_id = ?",
                    (new, experiment),
                )


def experiments(database: Path) -> dict[str, str]:
    """The id of each one that has runs, by its name."""
    query = (
        "SELECT name, CAST(experiment_id AS TEXT) FROM experiments WHERE lifecycle_stage = 'active'"
        " AND experiment_id IN (SELECT experiment_id FROM runs) ORDER BY name"
    )
    with closing(sqlite3.connect(database)) as connection:
        return dict(connection.execute(query).fetchall())


def holds(database: Path, runs: Iterable[str]) -> bool:
    """Whether these runs are there, each with its artifacts."""
    query = "SELECT run_uuid, artifact_uri FROM runs"
    with closing(sqlite3.connect(database)) as connection, suppress(sqlite3.Error):
        places = dict(connection.execute(query).fetchall())
        return all(run in places and _folder(places[run]).exists() for run in runs)
    return False
