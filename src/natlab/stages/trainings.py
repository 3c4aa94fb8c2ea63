"""The trainings in a study's store, each known by the settings and data that it began with."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from natlab.engine import journal
from natlab.files import link, optional_json, write_lines
from natlab.layout import SystemLayout

LOCK = "lock"  # held while a job works in the folder
CODE = "code.json"  # the hash of a user's method, where the journal has it in an older form
DIVERGED = "diverged.json"  # all that the model's folder holds, for a trial that diverged


def show_training(system: SystemLayout, folder: Path) -> None:
    """Link a system to its training. No rule declares these, so Snakemake leaves them."""
    write_lines(system.training, [folder.name])
    link(system.journal, folder / journal.NAME)
    link(system.best, folder / ("model" if (folder / "model").exists() else "best"))


def flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With keys such as training.lr. A user's method counts by its code, wherever its file lies."""
    found: dict[str, Any] = {}
    for name, value in json.loads(json.dumps(settings)).items():
        inner = isinstance(value, dict)
        found |= {f"{name}.{key}": v for key, v in value.items()} if inner else {name: value}
    return found | ({"method": "a file of yours"} if found.get("code") else {})


class Stored(NamedTuple):
    folder: Path
    settings: dict[str, Any]  # all that the release that trained it had
    hashes: dict[str, str]  # of the data and of the parents

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @classmethod
    def read(cls, folder: Path) -> "Stored | None":
        facts = (optional_json(folder / "model/model.json") or {}).get("facts", {})
        with suppress(OSError, ValueError), (folder / journal.NAME).open("rb") as file:
            facts |= json.loads(file.readline())
        if "settings" not in facts:
            return None
        code = {"code": found} if (found := optional_json(folder / CODE)) else {}
        return cls(folder, facts["settings"] | code, facts["hashes"])


def stored_trainings(store: Path) -> Iterator[Stored]:
    return filter(None, map(Stored.read, sorted(store.glob("training/*"))))
