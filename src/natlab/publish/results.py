"""A study's results as they stand on disk, finished or not."""

from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from natlab.data.read import read_own_tsv
from natlab.engine.journal import Event, read_journal, select
from natlab.files import read_json
from natlab.layout import Layout


class Score(NamedTuple):
    system: str
    test: str
    metric: str
    value: float
    signature: str


def optional_json(path: Path) -> Any:
    return read_json(path) if path.exists() else None


class Results:
    def __init__(self, settings: Path) -> None:
        self.study: dict[str, Any] = read_json(settings)
        self.layout = Layout(self.study["name"])
        self.systems: dict[str, dict[str, Any]] = self.study["systems"]

    @cached_property
    def scores(self) -> list[Score]:
        rows = list(read_own_tsv(self.layout.scores))[1:] if self.layout.scores.exists() else []
        return [Score(s, t, m, float(value), signature) for s, t, m, value, signature in rows]

    @cached_property
    def journals(self) -> dict[str, list[Event]]:
        trained = (name for name, system in self.systems.items() if system["recipe"])
        return {name: read_journal(self.layout.system(name).journal) for name in trained}

    def facts(self, system: str) -> dict[str, Any]:
        """How a system's weights were made: settings, data hashes, versions and commit."""
        if system in self.journals:
            return next(iter(select(self.journals[system], "started")), {})
        saved = optional_json(self.layout.system(system).model / "model.json")
        return saved["facts"] if saved and not self.systems[system]["outputs"] else {}

    def training_data(self, system: str) -> str:
        entry = self.systems[system]
        if entry["weights_from"]:
            return self.training_data(entry["weights_from"])
        if not entry["recipe"]:
            return "trained elsewhere" if entry["trained"] else "outputs only"
        if teacher := entry["recipe"]["teacher"]:
            return f"distilled by {teacher}"
        return "raw" if entry["recipe"]["corpus"] == "train" else "distilled elsewhere"

    def tuning(self, system: str) -> dict[str, Any]:
        found = optional_json(self.layout.system(system).tuning)
        return found["chosen"] if found and self.systems[system]["tune"] else {}

    def failures(self, since: float = 0) -> dict[Path, str]:
        """The error in each job's log."""
        found = {}
        for log in sorted(self.layout.logs.rglob("*.log")):
            lines = log.read_text("utf-8").split("\n") if log.stat().st_mtime >= since else []
            for line in lines:
                if line.startswith("ERROR: "):
                    found[log] = line.removeprefix("ERROR: ")
        return found
