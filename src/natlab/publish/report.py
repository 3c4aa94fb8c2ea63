"""The report of a study: one page, and its tables and plots for a paper."""

from collections.abc import Iterator
from pathlib import Path

from natlab.provenance import provenance
from natlab.publish.analyses import analyses
from natlab.publish.cards import cards, short_commit
from natlab.publish.faults import alarming
from natlab.publish.overview import overview
from natlab.publish.page import Cell, Link, Page, Section, linked, listing
from natlab.publish.paper import export
from natlab.publish.plots import Plotter
from natlab.publish.render import write_html
from natlab.publish.results import Results
from natlab.publish.sentences import browser_data
from natlab.publish.settings import settings
from natlab.publish.summary import conclusions
from natlab.publish.table import uneven_mqm


def warnings_of(results: Results, running: bool = False) -> Iterator[Cell]:
    if results.study["synthetic"]:
        yield Cell(
            "The data are synthetic: an invented language pair. The scores show how the methods "
            "behave, not how well they translate."
        )
    if not results.finished:
        state = "is still running" if running else "has not finished"
        yield Cell(f"The study {state}. This page shows what is there so far.")
    for log, message in results.failures.items():
        yield Cell(f"A job failed: {message} Its log is {log}.")
    for test in results.study["tests"]:
        if (overlap := results.json(results.layout.overlap(test))) and overlap["in_training"]:
            yield Cell(
                f"{overlap['in_training']} of the {overlap['lines']} sources of {test} are in the "
                "training data, which flatters the trained systems."
            )
        if caution := uneven_mqm(results, test):
            yield Cell(caution)
    if faulty := sorted({row["system"] for row in alarming(results)}):
        check = Link("health check", "output-health")
        yield linked("The ", check, " has findings for ", *listing(faulty), ".")


def describe(results: Results) -> str:
    study, count = results.study, len(results.listed)
    text = f"{study['source']} → {study['target']}, {count} system{'s' * (count > 1)}"
    return f"{text}, {study.get('preset', 'classic')} preset"


def write_page(results: Results, path: Path, running: bool = False) -> Page:
    plotter = Plotter(results.listed)
    found = [*overview(results, plotter, running), *analyses(results, plotter)]
    found.append(Section("Systems", "", list(cards(results, running))))
    commit = provenance()["git_commit"]
    page = Page(
        title=results.study["name"],
        subtitle=describe(results) + (f", commit {short_commit(commit)}" if commit else ""),
        warnings=list(warnings_of(results, running)),
        summary=list(conclusions(results)),
        sections=[section for section in found if section.blocks],
        systems=results.listed,
        sentences=browser_data(results),
        appendix=[settings(results)],
    )
    write_html(page, path)
    return page


def write_report(results: Results, running: bool = False) -> None:
    page = write_page(results, results.layout.report, running)
    if not running:
        export(page.blocks(), results.layout.export)
