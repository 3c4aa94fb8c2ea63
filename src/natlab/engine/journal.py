"""A training's record: one JSON event a line. Progress bars, the report and MLflow all read it."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

FORMAT = 1
NAME = "journal.jsonl"  # in a training's folder
type Event = dict[str, Any]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path, self.mended = path, False

    def write(self, event: str, update: int, **facts: Any) -> None:
        self._append([{"event": event, "update": update, **facts, "time": time.time()}])

    def take_over(self, other: Path, validates: Callable[[int], bool]) -> None:
        """Repeat the course of the training that this one continues, where it counts here."""
        self._append(
            [
                event
                for event in read_journal(other)
                if event["event"] in ("loss", "skipped")
                or (event["event"] == "validation" and validates(event["update"]))
            ]
        )

    def _append(self, events: list[Event]) -> None:
        with self.path.open("ab+") as file:
            if not self.mended:  # a kill or a full disk may have left half a line
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
                self.mended = True
            file.write("".join(json.dumps(event) + "\n" for event in events).encode())


def read_journal(path: Path) -> list[Event]:
    """The events that stand: those that a resumed run went over again are left out."""
    events: list[Event] = []
    for line in path.read_bytes().split(b"\n")[:-1] if path.exists() else []:
        try:
            event = json.loads(line)
        except ValueError:  # a power cut may leave a stretch of zeros
            continue
        if event["event"] == "started":
            events = []
        elif event["event"] == "resumed":
            events = [old for old in events if old["update"] <= event["update"]]
        events.append(event)
    return events


def last_route(events: list[Event]) -> str | None:
    """What ran the latest updates. Older journals do not say."""
    return next((event["route"] for event in reversed(events) if "route" in event), None)


def spent(events: list[Event]) -> dict[str, float]:
    """The wall and CPU time that the updates took, without validation. Older journals lack it."""
    last = next((event for event in reversed(events) if "cpu_seconds" in event), {})
    return {name: last.get(name, 0.0) for name in ("seconds", "cpu_seconds")}


def select(events: list[Event], kind: str) -> list[Event]:
    return [event for event in events if event["event"] == kind]
