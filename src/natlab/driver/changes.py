"""How a job differs from the one that made its earlier results."""

import json
from collections.abc import Iterator
from typing import Any

from natlab.driver.forecast import Forecast
from natlab.jobs import Task
from natlab.stages.base import INPUT
from natlab.stages.held_out import HeldOut


def change(key: str, old: Any, new: Any) -> str:
    if key == "code" or "revision" in key:
        return "its method's code changed"
    old, new = ("its default" if v is None else json.dumps(v).strip('"') for v in (old, new))
    return f"{key} changed from {old} to {new}"


def differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Among single settings. Lists and inputs are passed over."""
    if all(isinstance(side, dict | None) for side in (old, new)):
        old, new = old or {}, new or {}
        for name in new | old:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new and not any(
        isinstance(side, list) or str(side).startswith(INPUT) for side in (old, new)
    ):
        yield change(key, old, new)


def own_changes(forecast: Forecast, task: Task) -> list[str] | None:
    """In its settings and in the user's files that it reads. None if there is no receipt."""
    if not (receipt := forecast.earlier_receipt(task)):
        return None
    # The number of shards has no bearing on what is in them.
    old, new = (side | {"shard_count": 0} for side in (receipt["settings"], task.step.settings))
    found = list(differences(old, new))
    for path in task.step.inputs:
        maker, expected = forecast.makers.get(path), forecast.expected(path)
        if expected and expected not in receipt["inputs"].values():
            if not maker:
                found.append(f"{path} changed")
            elif isinstance(maker.job, HeldOut):
                found.append("other pairs are held out")
    return found
