"""A training's journal as MLflow's curves, with each point sent once."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from natlab.engine.journal import Event, select
from natlab.publish.keys import safe_key

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Run

CURVES = {"loss": "train", "validation": "valid"}  # journal events, and their metrics' prefixes
WITNESS = {"loss": "loss", "validation": "bleu"}  # the value that tells two courses apart
KEPT = "kept_checkpoints"  # the updates of those that the model is the mean of
ATTEMPT = "natlab.attempt"  # the last start or resume that the run's points are known to agree with


def _attempt(events: list[Event]) -> str:
    return str(max((e["time"] for e in events if e["event"] in ("started", "resumed")), default=0))


def _sent(run: "Run", kind: str) -> int:
    return int(run.data.tags.get(f"natlab.sent.{kind}", 0))


def _reached(events: list[Event], kind: str) -> int:
    return max((event["update"] for event in select(events, kind)), default=0)


def _points(pairs: Iterable[tuple[int, float]]) -> set[tuple[int, str]]:
    """To the digits that any database keeps. Some keep no NaN or infinity."""
    return {(step, f"{value:.6g}" if abs(value) < 1e300 else "") for step, value in pairs}


def agrees(client: "MlflowClient", run: "Run", events: list[Event], running: bool) -> bool:
    """Whether the run's points still stand. A training that resumes from an earlier checkpoint
    goes over some of them again, and on other hardware it gets other values."""
    if not events or run.data.tags.get(ATTEMPT) == _attempt(events):
        return True
    for kind, prefix in CURVES.items():
        name, sent = WITNESS[kind], _sent(run, kind)
        history = client.get_metric_history(run.info.run_id, f"{prefix}/{name}")
        # A training that is still catching up may yet confirm the points ahead of it.
        last = _reached(events, kind) if running else math.inf
        stored = _points((m.step, m.value) for m in history if m.step <= last)
        own = _points((e["update"], e[name]) for e in select(events, kind) if e["update"] <= sent)
        kept = _points((e["update"], e["bleu"]) for e in select(events, "finished"))
        if not own <= stored <= own | kept:
            return False
    return True


def unsent(run: "Run", events: list[Event]) -> "tuple[list[Metric], dict[str, Any]]":
    """The points that a run which `agrees` lacks, and the tags that say they have been sent."""
    from mlflow.entities import Metric

    metrics, tags = [], dict[str, Any]()
    for kind, prefix in CURVES.items():
        sent = _sent(run, kind)
        for event in (event for event in select(events, kind) if event["update"] > sent):
            values = {k: v for k, v in event.items() if k not in ("event", "update", "time")}
            when, step = int(event["time"] * 1000), event["update"]
            metrics += [Metric(safe_key(prefix, k), v, when, step) for k, v in values.items()]
            tags[f"natlab.sent.{kind}"] = step
    for end in select(events, "finished")[-1:] if KEPT not in run.data.tags else []:
        # MLflow shows a metric's last point, which should be that of the model that was kept.
        when = int(end["time"] * 1000) + 1
        metrics.append(Metric(f"{CURVES['validation']}/bleu", end["bleu"], when, end["update"]))
        tags[KEPT] = end["averaged"]
    if events and all(_reached(events, kind) >= _sent(run, kind) for kind in CURVES):
        tags[ATTEMPT] = _attempt(events)
    return metrics, tags
