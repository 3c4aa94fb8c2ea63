"""Copying results to MLflow: one experiment a study, one run a system, nothing twice."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from natlab.engine.journal import select
from natlab.errors import UserError
from natlab.files import digest, fingerprint
from natlab.provenance import provenance
from natlab.publish import store
from natlab.publish.results import Results

if TYPE_CHECKING:
    from mlflow.entities import Metric, Run

SYSTEM, IDENTITY = "natlab.system", "natlab.identity"
CURVES = {"loss": "train", "validation": "valid"}  # journal events, and their metrics' prefixes


def safe_key(*parts: str) -> str:
    """MLflow takes few characters in a key. Others become their codes, so keys stay distinct."""
    unsafe = r"[^A-Za-z0-9_ .-]|^\."
    return "/".join(re.sub(unsafe, lambda c: f"_{ord(c[0]):x}_", part) for part in parts)[:250]


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{name}.")
        elif value is not None:
            flat[safe_key(prefix + name)] = str(value)
    return flat


class Publisher:
    def __init__(self, results: Results) -> None:
        self.results, self.layout = results, results.layout
        self.client, artifacts = store.connect(results.study["tracking_uri"])
        name = results.study["name"]
        found = self.client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        place = artifacts and f"{artifacts}/{safe_key(name).replace(' ', '_')}"
        self.experiment = (
            found.experiment_id if found else self.client.create_experiment(name, place)
        )

    def _parameters(self, system: str) -> dict[str, str]:
        entry, facts = self.results.systems[system], self.results.facts(system)
        settings = {k: v for k, v in facts.get("settings", {}).items() if k != "parents"}
        study = {key: self.results.study[key] for key in ("source", "target")}
        own = {key: entry[key] for key in ("method", "decode", "tune", "weights_from")}
        own["data"] = self.results.training_data(system)
        own["parents"] = entry["recipe"] and entry["recipe"]["parents"]
        return _flat(settings | study | own | {"sha256": facts.get("hashes")})

    def _run(self, system: str) -> "Run":
        """The system's run. Parameters cannot change, so new settings get a new run, and the old
        one goes to MLflow's bin, from where it returns if the settings do."""
        from mlflow.entities import Param, ViewType

        parameters = self._parameters(system)
        identity, mine = fingerprint(parameters), None
        query = f"tags.`{SYSTEM}` = '{system}'"  # names hold no quotes
        for run in self.client.search_runs([self.experiment], query, ViewType.ALL):
            active = run.info.lifecycle_stage == "active"
            if run.data.tags.get(IDENTITY) == identity:
                mine = run
                if not active:
                    self.client.restore_run(run.info.run_id)
            elif active:
                self.client.delete_run(run.info.run_id)
        if mine is None:
            began = self.results.facts(system).get("time", time.time())
            tags = {SYSTEM: system, IDENTITY: identity}
            mine = self.client.create_run(self.experiment, int(began * 1000), tags, system)
        if missing := [Param(k, v) for k, v in parameters.items() if k not in mine.data.params]:
            self.client.log_batch(mine.info.run_id, params=missing)
        return mine

    def _log(self, run: "Run", metrics: "list[Metric]", tags: Mapping[str, Any]) -> None:
        from mlflow.entities import RunTag

        changed = [
            RunTag(k, str(v)) for k, v in tags.items() if v and run.data.tags.get(k) != str(v)
        ]
        # Tags last: they say what has been sent. The same metric sent twice is stored once.
        if metrics:
            self.client.log_batch(run.info.run_id, metrics=metrics)
        if changed:
            self.client.log_batch(run.info.run_id, tags=changed)

    def curves(self, system: str, status: str) -> "Run":
        from mlflow.entities import Metric

        run, events = self._run(system), self.results.journals.get(system, [])
        facts = self.results.facts(system) or provenance()
        tags = {"mlflow.source.git.commit": facts["git_commit"], "device": facts.get("device")}
        tags |= _flat({"version": facts["versions"], "parameters": facts.get("parameters")})
        metrics = []
        for kind, prefix in CURVES.items():
            # A resumed training goes over some updates again; they have been sent.
            sent = int(run.data.tags.get(f"natlab.sent.{kind}", 0))
            for event in (event for event in select(events, kind) if event["update"] > sent):
                values = {k: v for k, v in event.items() if k not in ("event", "update", "time")}
                when, step = int(event["time"] * 1000), event["update"]
                metrics += [Metric(safe_key(prefix, k), v, when, step) for k, v in values.items()]
                tags[f"natlab.sent.{kind}"] = step
        self._log(run, metrics, tags)
        if run.info.status != status:
            if status == "RUNNING":
                self.client.update_run(run.info.run_id, status)
            else:
                ended = int(events[-1]["time"] * 1000) if events else None
                self.client.set_terminated(run.info.run_id, status, ended)
        return run

    def everything(self, system: str) -> str:
        """Curves, scores and artifacts. Returns the run's id."""
        from mlflow.entities import Metric

        run, entry = self.curves(system, "FINISHED"), self.results.systems[system]
        metrics, tags = [], _flat({"tuned": self.results.tuning(system)})
        for score in (score for score in self.results.scores if score.system == system):
            key = safe_key(score.metric, score.test)
            tags[safe_key("signature", score.metric, score.test)] = score.signature
            if run.data.metrics.get(key) != score.value:
                metrics.append(Metric(key, score.value, int(time.time() * 1000), 0))

        own = self.layout.system(system)
        files: dict[Path, str | None] = dict.fromkeys(self.layout.shared_artifacts())
        files |= {own.translation(test): "translations" for test in entry["tests"]}
        files |= {} if entry["outputs"] else dict.fromkeys(own.model.glob("[!.]*"), "model")
        for path, folder in files.items():
            key, content = f"natlab.file.{fingerprint(folder, path.name)}", digest(path)[:16]
            if run.data.tags.get(key) != content:
                self.client.log_artifact(run.info.run_id, str(path), folder)
                tags[key] = content
        tags |= {
            safe_key("sha256", test): digest(self.layout.test(test)) for test in entry["tests"]
        }
        self._log(run, metrics, tags)
        return run.info.run_id


@contextmanager
def publishing(results: Results) -> Iterator[Publisher]:
    with FileLock(store.LOCK):
        try:
            yield Publisher(results)
        except Exception as error:  # MLflow passes on whatever its database or HTTP layer raises
            reason = store.without_secrets(" ".join(str(error).split()))[:400]
            raise UserError(
                f"Could not publish to MLflow: {reason}. The results are safe in "
                f"{results.layout.root}; the same command publishes them later."
            ) from None
