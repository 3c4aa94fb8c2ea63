"""One report over several studies, such as the directions of a language pair."""

from collections.abc import Iterator
from os.path import commonprefix
from pathlib import Path
from typing import Any, NamedTuple

from natlab.publish import training
from natlab.publish.faults import spoilers
from natlab.publish.page import LABELS, Blocks, Cell, Link, Page, Section, Table, cell, linked
from natlab.publish.paper import export
from natlab.publish.plots import Plotter
from natlab.publish.render import write_html
from natlab.publish.report import describe, warnings_of
from natlab.publish.results import Results
from natlab.publish.summary import conclusions
from natlab.publish.table import key_to_marks, score_column, speedup_cell
from natlab.tables import write_rows

SPEEDUP = "speedup"
type Studies = dict[str, Results]  # by the label that the page gives each


class ScoreColumn(NamedTuple):
    study: str
    test: str
    metric: str  # or SPEEDUP
    cells: dict[str, Cell]  # by system
    values: dict[str, float | None]


def _labelled(studies: list[Results]) -> Studies:
    """By their directions or their presets, if these tell them apart."""
    forms = ("{source}-{target}", "{preset}", "{name}")
    ways = ({form.format_map(one.study): one for one in studies} for form in forms)
    return next(way for way in ways if len(way) == len(studies))


def _columns(studies: Studies) -> Iterator[ScoreColumn]:
    for label, results in studies.items():
        names = results.listed
        for test in results.study["tests"]:
            for metric in results.metrics(test):
                cells = dict(zip(names, score_column(results, test, metric, names), strict=True))
                values = {name: results.means.get((name, test, metric)) for name in names}
                yield ScoreColumn(label, test, metric, cells, values)
            rows = [r for r in results.table("speed", test=test) if r["system"] in names]
            if rows := [row for row in rows if row[SPEEDUP]]:
                cells = {row["system"]: speedup_cell(row, SPEEDUP) for row in rows}
                yield ScoreColumn(
                    label, test, SPEEDUP, cells, {r["system"]: r[SPEEDUP] for r in rows}
                )


def _notes(studies: Studies, columns: list[ScoreColumn]) -> Iterator[str]:
    baselines = ", ".join(f"“{r.study['baseline']}” in {label}" for label, r in studies.items())
    yield f"The baseline is {baselines}. A cell is empty where a study has no such result."
    cells = [one for column in columns for one in column.cells.values()]
    if any(one.best for one in cells):
        yield "The best score of each column is bold."
    if any("±" in one.text for one in cells):
        yield "A score with ± is the mean and standard deviation over the study's seeds."
    yield from key_to_marks(cells)
    for column in columns:
        results, rows = studies[column.study], studies[column.study].score_rows
        for system in column.cells if column.metric != SPEEDUP else []:
            if text := spoilers(results, system, column.test):
                yield f"{column.study} {column.test}: the score of {system} is in doubt ({text})."
        for text in dict.fromkeys(row[4] for row in rows if row[1:3] == column[1:3]):
            yield f"{column.study} {column.test}: {text}"


def _tables(studies: Studies, columns: list[ScoreColumn]) -> Blocks:
    """One for each metric, and the speed-ups last."""
    metrics = sorted(dict.fromkeys(c.metric for c in columns), key=lambda name: name == SPEEDUP)
    for metric in metrics:
        own = [column for column in columns if column.metric == metric]
        systems = list(dict.fromkeys(s for column in own for s in studies[column.study].listed))
        header = ["System", *(f"{column.study} {column.test}" for column in own)]
        rows = [[cell(s), *(column.cells.get(s, cell(None)) for column in own)] for s in systems]
        title = "Speed-up, one sentence at a time" if metric == SPEEDUP else LABELS[metric]
        yield Table(title, header, rows, list(_notes(studies, own)))


def _curves(studies: Studies, plotter: Plotter) -> Blocks:
    """A system has one colour, and a study one kind of line."""
    # Labels take their room from the plot, so the words that all of them start with are left out.
    start = "".join(commonprefix(list(studies)).rpartition("-")[:2])  # noqa: RUF071 (no paths)
    trained = {k.removeprefix(start): training.first_seeds(one) for k, one in studies.items()}
    journals = {
        plotter.alias(f"{system} ({label})", system, number): events
        for number, (label, own) in enumerate(trained.items())
        for system, events in own.items()
    }
    return training.validation_plots(journals, plotter)


def _write_tsv(path: Path, columns: list[ScoreColumn], systems: list[str]) -> None:
    """Marks have columns of their own, so that a spreadsheet takes the scores for numbers."""
    table: dict[str, list[Any]] = {"system": systems}
    for column in columns:
        name = " ".join(column[:3])
        table[name] = [column.values.get(system) for system in systems]
        table[f"{name} mark"] = [column.cells.get(system, cell(None)).mark for system in systems]
    write_rows(path, [list(table), *zip(*table.values(), strict=True)])


def _of(label: str, sentence: Cell) -> Cell:
    """Without its links, which lead into the study's own page."""
    return linked(Link(label, "studies"), f": {sentence.text}")


def write_joint_report(results: list[Results], folder: Path) -> Path:
    studies = _labelled(results)
    systems = list(dict.fromkeys(system for one in results for system in one.listed))
    columns, plotter = list(_columns(studies)), Plotter(systems)
    listed = [[label, describe(one), str(one.layout.report)] for label, one in studies.items()]
    sections = [
        Section("Scores", "", list(_tables(studies, columns))),
        Section("Training", training.ABOUT, list(_curves(studies, plotter))),
    ]
    about = Table("Each study", ["Study", "What it is", "Its own report"], listed)
    page = Page(
        title=" + ".join(one.study["name"] for one in results),
        subtitle=f"{len(results)} studies",
        warnings=[_of(label, w) for label, one in studies.items() for w in warnings_of(one)],
        summary=[_of(label, f) for label, one in studies.items() for f in conclusions(one)],
        sections=[section for section in sections if section.blocks],
        systems=systems,
        appendix=[Section("Studies", "", [about])],
    )
    write_html(page, folder / "report.html")
    export(page.blocks(), folder / "export")
    _write_tsv(folder / "scores.tsv", columns, systems)
    return folder / "report.html"
