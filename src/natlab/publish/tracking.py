"""Copying results to MLflow: one experiment a study, one run a system, nothing twice."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from natlab.errors import UserError
from natlab.evaluation.measure import load_measures, score_rows
from natlab.files import digest, fingerprint
from natlab.provenance import provenance
from natlab.publish import connection
from natlab.publish.curves import CURVES, agrees, unsent
from natlab.publish.keys import flat, named, safe_key, scores_by_key, shown_numbers, table_numbers
from natlab.publish.remote import in_time, without_secrets
from natlab.publish.results import Results
from natlab.tables import COLUMNS

if TYPE_CHECKING:
    from mlflow.entities import Metric, Run

SYSTEM, IDENTITY, OWNER = "natlab.system", "natlab.identity", "natlab.owner"
NOTE, NOTED = "mlflow.note.content", "natlab.sent.note"  # the description on a run's page
MOST_RUNS = 50_000  # that one search can give
GATHERED = ("comet", "bleurt", "gemba", "mqm_per_segment")
COMPARING = ("significance", "seed_gaps")  # tables whose rows name a second system
KIND = {"mlflow.experimentKind": "custom_model_development"}  # the UI then opens on the runs


def _is_active(run: "Run") -> bool:
    return bool(run.info.lifecycle_stage == "active")


def _numbers_of(run: "Run") -> dict[str, float]:
    """All but its curves."""
    curves = tuple(f"{prefix}/" for prefix in CURVES.values())
    return {key: value for key, value in run.data.metrics.items() if not key.startswith(curves)}


class Publisher:
    def __init__(self, results: Results) -> None:
        self.results, self.layout = results, results.layout
        self.client, artifacts = connection.connect(results.study["tracking_uri"])
        self.owner = connection.owner(results.study["tracking_uri"])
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
        return flat(settings | study | own | {"sha256": facts.get("hashes")})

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
        rows = score_rows(results.measures | load_measures(results.returning))
        # These wait for every system, so they count as current unless what they rest on changes.
        shared = tuple(f"{name}/" for name in [*COLUMNS, *GATHERED])

        def has_its_scores(system: str, run: "Run") -> bool:
            scores = (item for item in _numbers_of(run).items() if not item[0].startswith(shared))
            return dict(scores).items() <= scores_by_key(rows, system).items()

        gone = self._withdraw(has_its_scores)
        doubted = [f"{safe_key(table, other)}/" for table in COMPARING for other in gone]
        doubted += results.rejudged + ["speed/", "sweeps/"] * (results.study["baseline"] in gone)

        def has_no_doubt(system: str, run: "Run") -> bool:
            return not any(key.startswith(tuple(doubted)) for key in _numbers_of(run))

        for system in self._withdraw(has_no_doubt):
            self.everything(system)

    def _run(self, system: str, status: str, fits: "Callable[[Run], bool]") -> "Run":
        """The system's run. MLflow can change no parameter and take back no number or file. So a
        run that no longer `fits` goes to the bin, from where it returns if it fits again."""
        from mlflow.entities import Param, ViewType

        parameters, events = self._parameters(system), self.results.journals.get(system, [])
        identity, mine = fingerprint(parameters), None
        for run in sorted(self._runs(ViewType.ALL, system), key=_is_active, reverse=True):
            same = not mine and run.data.tags.get(IDENTITY) == identity and fits(run)
            if same and agrees(self.client, run, events, running=status == "RUNNING"):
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
        run = self._run(system, status, lambda run: _is_active(run) or not _numbers_of(run))
        self._curves(run, system, status)
        if NOTED not in run.data.tags:
            self._describe([system])
        return run

    def _curves(self, run: "Run", system: str, status: str) -> None:
        events, facts = self.results.journals.get(system, []), self.results.facts(system)
        code = facts if "versions" in facts else provenance()
        metrics, tags = unsent(run, events)
        # The UI shows the commit only beside a source.
        tags |= {"mlflow.source.name": "natlab", "mlflow.source.type": "LOCAL"}
        tags |= {"mlflow.source.git.commit": code["git_commit"], "device": facts.get("device")}
        tags |= flat({"version": code["versions"], "parameters": facts.get("parameters")})
        self._log(run, metrics, tags)
        if run.info.status != status:
            if status == "RUNNING":
                self.client.update_run(run.info.run_id, status)
            else:
                ended = int(events[-1]["time"] * 1000) if events else None
                self.client.set_terminated(run.info.run_id, status, ended)

    def _describe(self, systems: list[str]) -> None:
        """Write on each run's page what it was made from, unless a user has written there."""
        from mlflow.entities import ViewType

        runs = {run.data.tags[SYSTEM]: run for run in self._runs(ViewType.ACTIVE_ONLY)}

        def link(name: str) -> str:
            text = re.sub(r"[*_()]", r"\\\g<0>", name)
            run = runs.get(name)
            return f"[{text}]({connection.page(self.experiment, run.info.run_id)})" if run else text

        for system in systems:
            entry, run = self.results.systems[system], runs[system]
            sources = {
                "Distilled by": (entry["recipe"] or {}).get("teacher"),
                "Weights from": entry["weights_from"],
                "Another seed of": entry.get("repeats"),
                **{
                    f"Parent ({role}):": name for role, name in self.results.parents(system).items()
                },
            }
            lines = [f"{label} {link(name)}." for label, name in sources.items() if name]
            if commit := run.data.tags.get("mlflow.source.git.commit"):
                lines.append(f"Commit `{commit}`.")
            note, old = " ".join(lines) or "Made by natlab.", run.data.tags.get(NOTE)
            if old in (None, note) or fingerprint(old) == run.data.tags.get(NOTED):
                self._log(run, [], {NOTE: note, NOTED: fingerprint(note)})

    def study(self) -> dict[str, str]:
        """Make the experiment show what is current, and nothing else. Returns each run's id."""
        results, translated = self.results, dict(self.results.translated)
        shown = [s for s in results.systems if s in translated or results.journals.get(s)]
        self._withdraw(lambda system, run: system in shown)
        runs = {system: self.everything(system) for system in shown}
        self._describe(shown)
        return runs

    def _files(self, system: str, tests: list[str]) -> dict[str, list[Path]]:
        """By the artifacts' folder."""
        own, has = self.layout.system(system), self.results.has
        # A pretrained model may have gigabytes, and its settings say where to get them.
        kept = "model.json" if self.results.systems[system]["method"] == "pretrained" else "[!.]*"
        whole = filter(Path.exists, [self.layout.report, self.layout.settings])
        return {
            "": [*whole, *filter(has, [own.trials, own.tuning])],
            "tables": list(filter(has, map(self.layout.table, self.results.study["tables"]))),
            "export": sorted(self.layout.export.glob("[!.]*")),
            "translations": list(map(own.translation, tests)),
            "model": sorted(own.model.glob(kept)) if has(own.model) else [],
        }

    def _stored(self, run: "Run", folder: str) -> set[str]:
        found = self.client.list_artifacts(run.info.run_id, folder or None)
        return {Path(artifact.path).name for artifact in found if not artifact.is_dir}

    def _remove_exports(self, run: "Run", names: set[str]) -> None:
        """Which tables and plots there are depends on all systems, and is no reason for a new run.
        The client cannot delete a file, but the interface of MLflow's artifact plugins can."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        for name in names:
            files = get_artifact_repository(run.info.artifact_uri, self.client.tracking_uri)
            in_time(partial(files.delete_artifacts, f"export/{name}"))

    def everything(self, system: str) -> str:
        """Curves, scores and artifacts. Returns the run's id."""
        from mlflow.entities import Metric

        tests = [test for name, test in self.results.translated if name == system]
        scores, groups = scores_by_key(self.results.score_rows, system), self._files(system, tests)
        shown = shown_numbers(self.results, system)
        numbers = dict(table_numbers(self.results, system)) | scores | shown

        def fits(run: "Run") -> bool:
            logged, names = _numbers_of(run), {k: {f.name for f in v} for k, v in groups.items()}
            return (
                logged.keys() <= numbers.keys()
                and all(logged.get(key, score) == score for key, score in scores.items())
                and all(self._stored(run, k) <= names[k] for k in ("tables", "translations"))
            )

        status = self.results.run_status(system, ended=True)
        run, now = self._run(system, status, fits), int(time.time() * 1000)
        self._curves(run, system, status)
        due = shown | {key: numbers[key] for key in _numbers_of(run)}
        metrics = [Metric(k, v, now, 0) for k, v in due.items() if run.data.metrics.get(k) != v]
        tags = flat({"tuned": self.results.tuning(system)})
        tags |= named({("sha256", test): digest(self.layout.test(test)) for test in tests})
        tags |= named({
            ("signature", metric, test): signature
            for name, test, metric, _, signature in self.results.score_rows
            if name == system and metric in self.results.study["metrics"]
        })  # fmt: skip
        self._remove_exports(run, self._stored(run, "export") - {f.name for f in groups["export"]})
        for folder, files in groups.items():
            key = f"natlab.sent.{folder or 'report'}"
            tags[key] = fingerprint([(file.name, digest(file)) for file in files])
            sent = self._stored(run, folder) if run.data.tags.get(key) == tags[key] else set()
            for file in (file for file in files if file.name not in sent):
                self.client.log_artifact(run.info.run_id, str(file), folder or None)
        self._log(run, metrics, tags)
        return str(run.info.run_id)


@contextmanager
def publishing(results: Results) -> Iterator[Publisher]:
    with FileLock(connection.LOCK):
        try:
            yield Publisher(results)
        except Exception as error:  # MLflow passes on whatever its database or HTTP layer raises
            uri = connection.given_uri(results.study["tracking_uri"]) or ""
            reason = " ".join(without_secrets(str(error), uri).split())[:400]
            raise UserError(
                f"Could not publish to MLflow: {reason}. The results are safe in "
                f"{results.layout.root}; the same command publishes them later."
            ) from None
