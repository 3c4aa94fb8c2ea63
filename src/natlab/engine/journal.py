"""A training's diary: one JSON event a line. Progress bars, the report and MLflow all read it."""

import json
import time
from pathlib import Path
from typing import Any

FORMAT = 1
Event = dict[str, Any]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists():  # a kill may have left half a line
            with path.open("rb+") as file:
                file.truncate(file.read().rfind(b"\n") + 1)

    def write(self, event: str, update: int, **facts: Any) -> None:
        line = json.dumps({"event": event, "update": update, **facts, "time": time.time()})
        with self.path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")


def read_journal(path: Path) -> list[Event]:
    """The events that stand: those that a resumed run went over again are left out."""
    events: list[Event] = []
    for line in path.read_bytes().split(b"\n")[:-1] if path.exists() else []:
        event = json.loads(line)
        if event["event"] == "started":
            events = []
        elif event["event"] == "resumed":
            events = [old for old in events if old["update"] <= event["update"]]
        events.append(event)
    return events


def select(events: list[Event], kind: str) -> list[Event]:
    return [event for event in events if event["event"] == kind]
