"""A study's results as they stand on disk, finished or not."""

from functools import cached_property
from pathlib import Path
from typing import Any

from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.engine.journal import Event, read_journal, select
from natlab.evaluation.health import length_ratio
from natlab.evaluation.measure import Key, Measured, load_measures, lower_is_better, score_rows
from natlab.files import read_json
from natlab.last_run import LastRun
from natlab.layout import Layout
from natlab.ledger import Ledger
from natlab.tables import Row, read_table

STATUS = {"finished": "FINISHED", "diverged": "FAILED", "interrupted": "KILLED"}


class Results:
    """Whatever the ledger does not find current is left out."""

    def __init__(self, settings: Path) -> None:
        self.study: dict[str, Any] = read_json(settings)
        self.layout = Layout(settings.parent.name, settings.parent.parent)
        self.systems: dict[str, dict[str, Any]] = self.study["systems"]
        self.listed = [name for name, system in self.systems.items() if not system.get("repeats")]
        run = LastRun.load(self.layout)
        self.began, self.steps, self.ledger = run.began, run.steps, Ledger(self.layout, run.steps)
        self.has, self._returning = self.ledger.has, run.returning
        self.rejudged = run.rejudged
        self._tables: dict[str, list[Row]] = {}

    @cached_property
    def finished(self) -> bool:
        """Whether all that the report needs is there."""
        report = self.ledger.makers.get(self.layout.report)
        return bool(report and all(map(self.has, report.inputs)))

    @property
    def returning(self) -> list[Path]:
        return list(filter(Path.exists, map(Path, self._returning)))

    def json(self, path: Path) -> Any:
        return read_json(path) if self.has(path) else None

    def parents(self, system: str) -> dict[str, str]:
        entry = self.systems[system]
        return (entry["recipe"] or entry.get("parts") or {}).get("parents", {})

    @cached_property
    def translated(self) -> list[tuple[str, str]]:
        pairs = ((name, test) for name, system in self.systems.items() for test in system["tests"])
        return [(s, test) for s, test in pairs if self.has(self.layout.system(s).translation(test))]

    def text(self, test: str) -> TextSet | None:
        return TextSet.load(self.layout.test(test)) if self.has(self.layout.test(test)) else None

    def translation(self, system: str, test: str) -> list[str]:
        return list(read_lines(self.layout.system(system).translation(test)))

    @cached_property
    def odd_lengths(self) -> dict[tuple[str, str], float]:
        """The length ratio of each translation that the health check found too long or short."""
        rows = (row for row in self.table("health", check="length_ratio") if row["count"])
        return {
            (system, test): length_ratio(
                self.translation(system, test), TextSet.load(self.layout.test(test))
            )
            for system, test in ((row["system"], row["test"]) for row in rows)
        }

    @cached_property
    def measures(self) -> dict[Key, Measured]:
        found = load_measures(filter(self.has, map(Path, self.study["results"])))
        translated = set(self.translated)
        return {key: measured for key, measured in found.items() if key[:2] in translated}

    @cached_property
    def score_rows(self) -> list[tuple[str, str, str, float, str]]:
        return score_rows(self.measures, self.translated)

    @cached_property
    def scores(self) -> dict[Key, float]:
        return {(system, test, metric): value for system, test, metric, value, _ in self.score_rows}

    @cached_property
    def means(self) -> dict[Key, float]:
        """The scores, with a listed system's taken over its seeds if it has several."""
        rows = self.table("seeds")
        several = {entry.get("repeats") for entry in self.systems.values()} if rows else set()
        # Annotators judge the first seed alone.
        alone = {k: v for k, v in self.scores.items() if k[0] not in several or "mqm" in k[2]}
        return alone | {(row["system"], row["test"], row["metric"]): row["mean"] for row in rows}

    def lower_is_better(self, metric: str) -> bool:
        return lower_is_better(metric, self.measures)

    def table(self, name: str, **wanted: Any) -> list[Row]:
        """The rows of a table that have these values."""
        if name not in self._tables:
            path = self.layout.table(name)
            self._tables[name] = read_table(path) if self.has(path) else []
        return [row for row in self._tables[name] if wanted.items() <= row.items()]

    def metrics(self, test: str) -> list[str]:
        """The quality metrics that a test set has scores in, the study's first one first."""
        found = {metric for _, on, metric in self.scores if on == test}
        return [
            m
            for m in [*self.study["metrics"], "cter_instance", "cter_aggregate", "mqm"]
            if m in found
        ]

    @cached_property
    def main_tests(self) -> list[str]:
        """Those with a score table of their own; domains share one."""
        scored = [test for test in self.study["tests"] if self.metrics(test)]
        return [t for n, t in enumerate(scored) if not n or t not in self.study["domains"]]

    @cached_property
    def journals(self) -> dict[str, list[Event]]:
        trained = (name for name, system in self.systems.items() if system["recipe"])
        return {name: read_journal(self.layout.system(name).journal) for name in trained}

    def facts(self, system: str) -> dict[str, Any]:
        """How a system's weights were made: settings, data hashes, versions and commit."""
        for started in select(self.journals.get(system, []), "started"):
            return started
        model = self.layout.system(system).model
        return dict(read_json(model / "model.json")["facts"]) if self.has(model) else {}

    def training_data(self, system: str) -> str:
        entry = self.systems[system]
        if entry["weights_from"]:
            return self.training_data(entry["weights_from"])
        if entry.get("parts"):
            return f"none: joins {' and '.join(self.parents(system).values())}"
        if entry.get("pretrained"):
            return f"pretrained: {entry['pretrained']['name']}"
        if not entry["recipe"]:
            return "trained elsewhere" if entry["trained"] else "outputs only"
        if teacher := entry["recipe"]["teacher"]:
            return f"distilled by {teacher}"
        return "raw" if entry["recipe"]["corpus"] == "train" else "distilled elsewhere"

    def tuning(self, system: str) -> dict[str, Any]:
        """All that `tune` chose. Further seeds are trained with the first's winning values."""
        own, leader = self.layout.system(system), self.systems[system].get("follows") or system
        won = (self.json(self.layout.system(leader).trials) or {}).get("chosen", {})
        searched = (self.json(own.tuning) or {}).get("chosen", {})
        return {key: value for key, value in won.items() if "." in key} | searched

    def trials(self, system: str) -> list[dict[str, Any]]:
        """All that `tune` tried, as the rows of trials.json."""
        own = self.layout.system(system)
        if record := self.json(own.trials):
            return list(record["tried"])
        tried = (self.json(own.tuning) or {}).get("tried", [])
        best = max(tried, key=lambda row: row["bleu"], default=None)
        return [
            {"trial": None, "values": row["decode"], "bleu": row["bleu"], "diverged": None}
            | {"winner": row is best}
            for row in tried
        ]

    @cached_property
    def _errors(self) -> dict[str, str]:
        """By job. A run puts the old logs of its jobs aside."""
        unmade = (step.name for step in self.steps if not self.ledger.is_current(step))
        return {
            job: line.removeprefix("ERROR: ")
            for job in unmade
            if self.layout.log(job).exists()
            for line in self.layout.log(job).read_text("utf-8", "replace").split("\n")
            if line.startswith("ERROR: ")
        }

    @property
    def failures(self) -> dict[Path, str]:
        """The error in each failed job's log."""
        return {self.layout.log(job): error for job, error in self._errors.items()}

    def status(self, system: str, running: bool) -> str:
        """Empty for a system that has all its translations."""
        events = self.journals.get(system) or [{"event": "finished"}]
        trials = list(self.systems[system].get("trials", {}))
        owners = {name for job in self._errors for name in job.split("/")[1:2]}
        for name in owners.intersection([system, *trials]):
            last = read_journal(self.layout.system(name).journal)[-1:]
            if not select(last, "interrupted"):
                return "failed"
        if all((system, test) in self.translated for test in self.systems[system]["tests"]):
            return ""
        if trials and not self.has(self.layout.system(system).trials):
            done = sum(self.has(self.layout.system(name).tuning) for name in trials)
            return f"{done} of {len(trials)} trials done"
        if events[-1]["event"] != "finished":
            state = "running" if running and events[-1]["time"] >= self.began else "stopped"
            return f"{state} at update {events[-1]['update']:,} of {events[0]['updates']:,}"
        return "waiting" if running else "not run"

    def run_status(self, system: str, ended: bool) -> str:
        """In MLflow's words. `ended` is whether the study's run has."""
        last = (self.journals.get(system) or [{"event": "finished"}])[-1]["event"]
        return STATUS.get(last, "FAILED" if ended else "RUNNING")
