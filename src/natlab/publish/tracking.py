"""Copying results to MLflow: one experiment a study, one run a system, nothing twice."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from natlab.engine.journal import select
from natlab.errors import UserError
from natlab.evaluation.measure import load_measures, score_rows
from natlab.files import digest, fingerprint
from natlab.provenance import provenance
from natlab.publish import store
from natlab.publish.results import Results
from natlab.tables import COLUMNS

if TYPE_CHECKING:
    from mlflow.entities import Metric, Run

SYSTEM, IDENTITY, OWNER = "natlab.system", "natlab.identity", "natlab.owner"
KEPT = "kept_checkpoints"  # the updates of those that the model is the mean of
MOST_RUNS = 50_000  # that one search can give
GATHERED = ("comet", "bleurt", "gemba", "mqm_per_segment")
COMPARING = ("significance", "seed_gaps")  # tables whose rows name a second system
KIND = {"mlflow.experimentKind": "custom_model_development"}  # the UI then opens on the runs
CURVES = {"loss": "train", "validation": "valid"}  # journal events, and their metrics' prefixes


def safe_key(*parts: str) -> str:
    """MLflow takes few characters in a key. Others become their codes, so keys stay distinct."""
    unsafe = r"[^A-Za-z0-9_ .-]|^\."
    key = "/".join(re.sub(unsafe, lambda c: f"_{ord(c[0]):x}_", part) for part in parts)
    return key if len(key) <= 250 else f"{key[:233]}-{fingerprint(key)}"


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{name}.")
        elif value is not None:
            flat[safe_key(prefix + name)] = str(value)
    return flat


def _is_active(run: "Run") -> bool:
    return bool(run.info.lifecycle_stage == "active")


def _numbers_of(run: "Run") -> dict[str, float]:
    """All but its curves."""
    curves = tuple(f"{prefix}/" for prefix in CURVES.values())
    return {key: value for key, value in run.data.metrics.items() if not key.startswith(curves)}


class Publisher:
    def __init__(self, results: Results) -> None:
        self.results, self.layout = results, results.layout
        self.client, artifacts = store.connect(results.study["tracking_uri"])
        self.owner = store.owner(results.study["tracking_uri"])
        name = results.study["name"]
        found = self.client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        place = artifacts and f"{artifacts}/{safe_key(name).replace(' ', '_')}"
        self.experiment = (
            found.experiment_id if found else self.client.create_experiment(name, place, KIND)
        )

    def _parameters(self, system: str) -> dict[str, str]:
        entry, facts = self.results.systems[system], self.results.facts(system)
        settings = {k: v for k, v in facts.get("settings", {}).items() if k != "parents"}
        study = {key: self.results.study[key] for key in ("source", "target")}
        own = {key: entry[key] for key in ("method", "decode", "tune", "weights_from")}
        own["data"] = self.results.training_data(system)
        own["parents"] = self.results.parents(system)
        return _flat(settings | study | own | {"sha256": facts.get("hashes")})

    def _runs(self, view: int, system: str | None = None) -> "list[Run]":
        query = f"tags.`{OWNER}` = '{self.owner}'"
        query += f" and tags.`{SYSTEM}` = '{system}'" if system else ""  # names hold no quotes
        return list(self.client.search_runs([self.experiment], query, view, MOST_RUNS))

    def _withdraw(self, stays: "Callable[[str, Run], bool]") -> list[str]:
        """Returns the systems whose runs it binned. One that left the study never stays."""
        from mlflow.entities import ViewType

        gone = []
        for run in self._runs(ViewType.ACTIVE_ONLY):
            system = run.data.tags[SYSTEM]
            if system not in self.results.systems or not stays(system, run):
                self.client.delete_run(run.info.run_id)
                gone.append(system)
        return gone

    def withdraw_stale(self) -> None:
        """Move to MLflow's bin each run with a number that is not current, or about to be again.
        If its system's own scores stand, a new run shows them until the tables are made."""
        results = self.results
        measures = results.measures | load_measures(results.returning)
        held = {(s, safe_key(m, test)): round(v, 4) for s, test, m, v, _ in score_rows(measures)}
        # These wait for every system, so they count as current unless what they rest on changes.
        shared = tuple(f"{name}/" for name in [*COLUMNS, *GATHERED])

        def has_its_scores(system: str, run: "Run") -> bool:
            scores = (item for item in _numbers_of(run).items() if not item[0].startswith(shared))
            return all(held.get((system, key)) == value for key, value in scores)

        gone = self._withdraw(has_its_scores)
        doubted = [f"{safe_key(table, other)}/" for table in COMPARING for other in gone]
        doubted += results.rejudged + ["speed/", "sweeps/"] * (results.study["baseline"] in gone)

        def has_no_doubt(system: str, run: "Run") -> bool:
            return not any(key.startswith(tuple(doubted)) for key in _numbers_of(run))

        for system in self._withdraw(has_no_doubt):
            self.everything(system)

    def _run(self, system: str, fits: "Callable[[Run], bool]") -> "Run":
        """The system's run. MLflow can change no parameter and take back no number or file. So a
        run that no longer `fits` goes to the bin, from where it returns if it fits again."""
        from mlflow.entities import Param, ViewType

        parameters = self._parameters(system)
        identity, mine = fingerprint(parameters), None
        for run in sorted(self._runs(ViewType.ALL, system), key=_is_active, reverse=True):
            if not mine and run.data.tags.get(IDENTITY) == identity and fits(run):
                mine = run
                if not _is_active(run):
                    self.client.restore_run(run.info.run_id)
            elif _is_active(run):
                self.client.delete_run(run.info.run_id)
        if mine is None:
            began = self.results.facts(system).get("time", time.time())
            tags = {SYSTEM: system, IDENTITY: identity, OWNER: self.owner}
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
        """Of a system that is being trained. No scores come back from the bin for this."""
        run = self._run(system, lambda run: _is_active(run) or not _numbers_of(run))
        return self._curves(run, system, status)

    def _curves(self, run: "Run", system: str, status: str) -> "Run":
        from mlflow.entities import Metric

        events = self.results.journals.get(system, [])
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
        for end in select(events, "finished")[-1:] if KEPT not in run.data.tags else []:
            # MLflow shows a metric's last point, which should be that of the model that was kept.
            when = int(end["time"] * 1000) + 1
            metrics.append(
                Metric(safe_key(CURVES["validation"], "bleu"), end["bleu"], when, end["update"])
            )
            tags[KEPT] = end["averaged"]
        self._log(run, metrics, tags)
        if run.info.status != status:
            if status == "RUNNING":
                self.client.update_run(run.info.run_id, status)
            else:
                ended = int(events[-1]["time"] * 1000) if events else None
                self.client.set_terminated(run.info.run_id, status, ended)
        return run

    def study(self) -> dict[str, str]:
        """Make the experiment show what is current, and nothing else. Returns each run's id."""
        results, translated = self.results, dict(self.results.translated)
        shown = [s for s in results.systems if s in translated or results.journals.get(s)]
        self._withdraw(lambda system, run: system in shown)
        return {system: self.everything(system) for system in shown}

    def _files(self, system: str, tests: list[str]) -> dict[str, list[Path]]:
        """By the artifacts' folder."""
        own, has = self.layout.system(system), self.results.has
        return {
            "": list(filter(Path.exists, [self.layout.report, self.layout.settings])),
            "tables": list(filter(has, map(self.layout.table, self.results.study["tables"]))),
            "translations": list(map(own.translation, tests)),
            "model": sorted(own.model.glob("[!.]*")) if has(own.model) else [],
        }

    def _stored(self, run: "Run", folder: str) -> set[str]:
        found = self.client.list_artifacts(run.info.run_id, folder or None)
        return {Path(artifact.path).name for artifact in found if not artifact.is_dir}

    def everything(self, system: str) -> str:
        """Curves, scores and artifacts. Returns the run's id."""
        from mlflow.entities import Metric

        tests = [test for name, test in self.results.translated if name == system]
        scores, groups = dict(self._scores(system)), self._files(system, tests)
        numbers = scores | dict(self._numbers(system))

        def fits(run: "Run") -> bool:
            logged, names = _numbers_of(run), {k: {f.name for f in v} for k, v in groups.items()}
            return (
                logged.keys() <= numbers.keys()
                and all(logged.get(key, score) == score for key, score in scores.items())
                and all(self._stored(run, k) <= names[k] for k in ("tables", "translations"))
            )

        status = self.results.run_status(system, ended=True)
        run, now = self._curves(self._run(system, fits), system, status), int(time.time() * 1000)
        metrics = [Metric(k, v, now, 0) for k, v in numbers.items() if run.data.metrics.get(k) != v]
        tags = _flat({"tuned": self.results.tuning(system)})
        tags |= {safe_key("sha256", test): digest(self.layout.test(test)) for test in tests}
        for name, test, metric, _, signature in self.results.score_rows:
            if name == system and metric in self.results.study["metrics"]:
                tags[safe_key("signature", metric, test)] = signature
        for folder, files in groups.items():
            key = f"natlab.sent.{folder or 'report'}"
            tags[key] = fingerprint([(file.name, digest(file)) for file in files])
            sent = self._stored(run, folder) if run.data.tags.get(key) == tags[key] else set()
            for file in (file for file in files if file.name not in sent):
                self.client.log_artifact(run.info.run_id, str(file), folder or None)
        self._log(run, metrics, tags)
        return str(run.info.run_id)

    def _scores(self, system: str) -> Iterator[tuple[str, float]]:
        for (name, test, metric), value in self.results.scores.items():
            if name == system:
                yield safe_key(metric, test), round(value, 4)

    def _numbers(self, system: str) -> Iterator[tuple[str, float]]:
        """Each number of the tables, as `table/what its row is about/column`."""
        for table in set(self.results.study["tables"]) - {"scores"}:
            labels, columns, _ = COLUMNS[table]
            for row in self.results.table(table, system=system):
                # Beyond the scores, repetition would multiply the keys tenfold; it is in the files.
                if not row.get("metric", "").startswith("repeat_"):
                    about = [row[label] for label in labels if label != "system"]
                    values = ((c, row[c]) for c in columns if row[c] is not None)
                    yield from ((safe_key(table, *about, c), value) for c, value in values)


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
