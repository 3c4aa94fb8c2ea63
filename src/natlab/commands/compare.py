"""`natlab compare`: output files, taken as a study of their own in a temporary folder."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from natlab.config import Plan, Study
from natlab.config.metrics import JUDGES
from natlab.data.direction import check_languages, likeliest_language
from natlab.data.language_codes import english_name, is_real
from natlab.data.markup import Column
from natlab.data.sets import TextSet
from natlab.driver.settle import write_plan
from natlab.errors import UserError
from natlab.evaluation.significance import LEVEL
from natlab.jobs import Task, tasks_of
from natlab.last_run import LastRun
from natlab.ledger import Ledger
from natlab.publish.faults import faults, finding
from natlab.publish.page import BETTER, LABELS, WORSE, Table, cell
from natlab.publish.results import Results
from natlab.publish.table import DAGGER, score_table
from natlab.settings import SettingError

TEST = "test"
ONLY_FOR_THE_PAGE = ("repetition", "repetition_table", "lengths")  # rules
PAIR = re.compile("[a-z]{2,3}-[a-z]{2,3}")  # as sacreBLEU takes; it would pass for its first half
UNKNOWN = "src"  # the source's language, where there is no source


def system_names(files: list[Path]) -> list[str]:
    """Each file's name, or else the folders that tell the files apart."""
    names = [file.name for file in files]
    if len(set(names)) < len(names):
        paths = [file.absolute().parts for file in files]
        shared = set(paths[0]).intersection(*paths)
        names = ["-".join(p for p in path if p not in shared) or path[-1] for path in paths]
    unique: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        name = re.sub(r"^\W|[^\w .,=*+@()-]|\W$", "_", name[-80:])  # as a study's names must be
        while name.casefold() in unique:
            name += f" ({number})"
        unique[name.casefold()] = name
    return list(unique.values())


def _language_of(column: Column) -> str:
    return column.languages().get(column.role) or likeliest_language(list(column.lines()))


@dataclass(frozen=True, kw_only=True)
class Comparison:
    outputs: list[Path]  # the first is the baseline
    references: list[Path]
    source: Path | None = None
    language: str | None = None  # of the references
    metrics: list[str] | None = None  # a study's usual ones, if None
    report: Path | None = None

    def run(self) -> str:
        """The text for the terminal."""
        self._check()
        with TemporaryDirectory(prefix="natlab-compare-") as folder:
            try:
                study = Study(self._values(), Path(folder))
            except SettingError as error:
                raise UserError(error.problem) from None
            text = TextSet.read(study.spec(TEST))
            for warning in check_languages(str(self.references[0]), text, study.languages):
                logging.warning(warning)
            results = self._measured(Plan(study))
            if self.report:
                from natlab.publish.report import write_page

                write_page(results, self.report)
            return "\n\n".join(self._paragraphs(results, len(text)))

    def _check(self) -> None:
        if (page := self.report) and (
            page.suffix.lower() not in (".html", ".htm") or page.is_dir()
        ):
            raise UserError(f"--report takes the name of an .html file, not {page}.")
        for file in filter(None, [*self.references, self.source, *self.outputs]):
            if not file.is_file():
                raise UserError(f"There is no file {file}. A folder or a pipe will not do.")
        if (code := self.language) and (PAIR.fullmatch(code) or not is_real(code)):
            raise UserError(f"--language takes one code, such as de or pt-BR, not '{code}'.")
        for metric in set(self.metrics or []).intersection(JUDGES):
            raise UserError(f"{metric} has settings of its own, so it needs a study.")

    def _values(self) -> dict[str, Any]:
        """The study's file."""
        test = {"source": self.source and str(self.source), "target": [*map(str, self.references)]}
        systems = zip(system_names(self.outputs), self.outputs, strict=True)
        return {
            "name": "comparison",
            "source": _language_of(Column(self.source, "src")) if self.source else UNKNOWN,
            "target": self.language or _language_of(Column(self.references[0], "ref")),
            "tests": {TEST: test},
            "systems": {name: {"outputs": {TEST: str(file)}} for name, file in systems},
        } | ({"metrics": self.metrics} if self.metrics else {})

    def _measured(self, plan: Plan) -> Results:
        ledger, tasks = Ledger(plan.layout), []
        for task in tasks_of(plan, gpu=False, server=""):
            if task.job.rule in ("report", "publish"):
                tasks.append(task)  # by which the page knows that nothing is missing
            elif self.report or task.job.rule not in ONLY_FOR_THE_PAGE:
                job = task.job.narrowed(Path.exists) if task.job.gathers else task.job
                if job:
                    tasks.append(done := Task(job, task.wanted, **task.wildcards))
                    ledger.contents(done.step.inputs)
                    job.run()
                    ledger.record(done.step)
        write_plan(plan, tasks, LastRun())
        return Results(plan.layout.settings)

    def _paragraphs(self, results: Results, lines: int) -> Iterator[str]:
        metrics, baseline = results.metrics(TEST), results.study["baseline"]
        for metric in (name for name in results.study["metrics"] if name not in metrics):
            logging.warning(f"{metric} gave no score. If it needs the source, give --source.")
        scores, language = score_table(results, TEST), english_name(results.study["target"])
        scores.title = f"Scores on {lines:,} lines of {language}"
        dagger = any(one.mark == DAGGER for row in scores.rows for one in row)
        key = f"\n{DAGGER} means that the first file is significantly better than every other."
        yield scores.text() + key * dagger
        if rows := [
            [r["system"], LABELS[metric], r["delta"], r["low"], r["high"], cell(r["p"], 3)]
            for metric in metrics
            for r in results.table("significance", metric=metric)
        ]:
            header = ["System", "Metric", "Difference", "Low", "High", "p"]
            table = Table(f"Against {baseline}, with 95% intervals", header, rows)
            yield f"{table.text()}\n{BETTER} marks better and {WORSE} worse, with p < {LEVEL}."
        found = [f"\n  {row['system']}: {finding(row).text}" for row in faults(results)]
        yield f"Output health{''.join(found) or ': no faults found.'}"
        signatures = (f"{LABELS[m]}: {s}" for _, _, m, _, s in results.score_rows if m in metrics)
        yield "\n".join(dict.fromkeys(signatures))
        if self.report:
            yield f"Report: {self.report}"
