"""The report: one page that needs no other file, and its tables and plots for a paper."""

import io
import json
import warnings
from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from natlab.files import write_lines
from natlab.publish.analyses import analyses
from natlab.publish.export import export
from natlab.publish.overview import overview
from natlab.publish.page import Plot, Section, slug
from natlab.publish.plots import Plotter
from natlab.publish.results import Results
from natlab.publish.sentences import browser_data
from natlab.publish.table import alarming


def _image(plot: Plot) -> str:
    svg = io.BytesIO()
    plot.figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"


def _render(results: Results, sections: list[Section], running: bool) -> str:
    environment = Environment(
        loader=PackageLoader("natlab.publish"), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    overlaps = {test: results.json(results.layout.overlap(test)) for test in results.study["tests"]}
    shown = {key: value for key, value in results.study.items() if key not in ("results", "tables")}
    return environment.get_template("report.html").render(
        results=results,
        study=results.study,
        running=running,
        faulty=sorted({row["system"] for row in alarming(results)}),
        sections=sections,
        overlaps={
            test: found for test, found in overlaps.items() if found and found["in_training"]
        },
        sentences=browser_data(results),
        settings=json.dumps(shown, indent=1, ensure_ascii=False),
        image=_image,
        slug=slug,
    )


def _sections(results: Results, running: bool, column: bool) -> list[Section]:
    plotter = Plotter(list(results.systems), column)
    found = [*overview(results, plotter, running), *analyses(results, plotter)]
    return [section for section in found if section.blocks]


def write_report(results: Results, running: bool = False) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser has fonts that matplotlib lacks
        sections = _sections(results, running, column=False)
        write_lines(results.layout.report, [_render(results, sections, running)])
    if not running:
        sections = _sections(results, running, column=True)
        export((block for section in sections for block in section.blocks), results.layout.export)
