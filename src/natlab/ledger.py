"""The one judge of whether a result is up to date.

A job's fingerprint is a hash of its settings, its revision and its inputs' content. A job that
finishes leaves a receipt, named by that fingerprint and by the content of its outputs. A result is
current if the results that it came from are, and there is such a receipt for it.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from natlab.files import digest, fingerprint, optional_json, remove, write_json
from natlab.layout import Layout

FORMAT = 1
LARGE = 1 << 20  # bytes; a larger file's hash is kept until the file is next written


class Step(NamedTuple):
    """A job, as far as it bears on its results. The settings name no path."""

    name: str  # the rule and its wildcards, such as score/at/test/bleu
    settings: dict[str, Any]
    inputs: list[Path]
    outputs: list[Path]

    def to_json(self) -> list[Any]:
        return [self.name, self.settings, list(map(str, self.inputs)), list(map(str, self.outputs))]

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Step":
        name, settings, inputs, outputs = stored
        return cls(name, settings, list(map(Path, inputs)), list(map(Path, outputs)))


def _large_file(path: Path) -> str:
    from platformdirs import user_cache_path

    facts = path.stat()  # no program can set the time of a change, as it can that of a write
    stamp = [facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns]
    note = user_cache_path("natlab") / "hashes" / fingerprint(str(path.resolve()))
    if (noted := optional_json(note)) and noted[0] == stamp:
        return str(noted[1])
    settled = time.time() - facts.st_ctime > 2  # or a second change might get the same stamp
    found = digest(path)
    if settled:
        with suppress(OSError):
            write_json(note, [stamp, found])
    return found


def content(path: Path) -> str | None:
    """A hash of a file, or of a folder's files and their names. None if it is not there."""
    try:
        if path.is_dir():
            files = sorted(filter(Path.is_file, path.glob("[!.]*")))
            return fingerprint([(file.name, content(file)) for file in files])
        return (_large_file(path) if path.stat().st_size > LARGE else digest(path))[:16]
    except FileNotFoundError:
        return None


type Hashes = Sequence[str | None]


class Ledger:
    """It looks at each file once, so make a new one after anything has changed."""

    def __init__(self, layout: Layout, steps: Iterable[Step] = ()) -> None:
        self.layout = layout
        self.makers = {path: step for step in steps for path in step.outputs}
        self._contents: dict[Path, str | None] = {}
        self._current: dict[str, bool] = {}

    def contents(self, paths: Iterable[Path]) -> Hashes:
        known = self._contents
        return [known[p] if p in known else known.setdefault(p, content(p)) for p in paths]

    def receipt(self, step: Step, inputs: Hashes, outputs: Hashes) -> Path:
        made_by = fingerprint(step.settings, inputs)
        return self.layout.receipts / f"{made_by}-{fingerprint(outputs)}.json"

    def is_current(self, step: Step) -> bool:
        if step.name not in self._current:
            self._current[step.name] = (
                all(map(Path.exists, step.outputs))
                and all(map(self.is_sound, step.inputs))
                and self._made(step, step.outputs)
            )
        return self._current[step.name]

    def has(self, result: Path) -> bool:
        """Whether the study makes this file, and it is current."""
        return result in self.makers and self.is_current(self.makers[result])

    def is_sound(self, path: Path) -> bool:
        """Whether a job may read it: it is the user's own file, or a current result."""
        return path not in self.makers or self.has(path)

    def revise(self, step: Step) -> None:
        """Take this for the job that makes its outputs, and look at them afresh."""
        self.makers |= dict.fromkeys(step.outputs, step)
        self.forget(step.outputs)

    def forget(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._contents.pop(path, None)
        self._current.clear()

    def _made(self, step: Step, files: Iterable[Path]) -> bool:
        return self.receipt(step, self.contents(step.inputs), self.contents(files)).exists()

    def record(self, step: Step) -> None:
        """After a job. Its inputs must have been looked at before it began."""
        inputs, outputs = self.contents(step.inputs), list(map(content, step.outputs))
        if inputs == list(map(content, step.inputs)):  # or a user has changed one meanwhile
            hashes = {"inputs": dict(zip(map(str, step.inputs), inputs, strict=True))}
            facts = {"format": FORMAT, "job": step.name, "settings": step.settings, **hashes}
            write_json(self.receipt(step, inputs, outputs), facts | {"outputs": outputs})
        for path in step.outputs:
            remove(self.layout.aside(path))

    def set_aside(self, path: Path) -> None:
        """Out of sight, but kept until its job has run: its inputs may come out as they were."""
        if path.exists():
            _move(path, self.layout.aside(path))

    def restore(self, step: Step) -> bool:
        """Bring back what was set aside, if the job would make the same again."""
        kept = list(map(self.layout.aside, step.outputs))
        if restored := all(map(Path.exists, kept)) and self._made(step, kept):
            for source, target in zip(kept, step.outputs, strict=True):
                _move(source, target)
        return restored


def _move(source: Path, target: Path) -> None:
    remove(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
