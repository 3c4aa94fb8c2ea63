"""The report: one page that needs no other file, and its tables and plots for a paper."""

import io
import json
import warnings
from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from natlab.files import replacing, write_lines
from natlab.publish.analyses import analyses
from natlab.publish.overview import overview
from natlab.publish.page import Plot, Section, Table, slug
from natlab.publish.plots import Plotter
from natlab.publish.results import Results
from natlab.publish.sentences import browser_data
from natlab.publish.table import alarming


def _image(plot: Plot) -> str:
    svg = io.BytesIO()
    plot.figure.savefig(svg, format="svg", metadata={"Date": None})
    plot.figure.set_layout_engine(
        "none"
    )  # the PDF takes this layout; finding it is most of the cost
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


def _export(results: Results, sections: list[Section]) -> None:
    with replacing(results.layout.export) as folder:
        folder.mkdir()
        for block in (block for section in sections for block in section.blocks):
            path = folder / f"{slug(block.title)}.{'tex' if isinstance(block, Table) else 'pdf'}"
            while path.exists():  # names that differ only in punctuation
                path = path.with_stem(f"{path.stem}-again")
            if isinstance(block, Plot):
                block.figure.savefig(path, metadata={"CreationDate": None})
            elif block.rows:
                write_lines(path, [block.latex()])


def write_report(results: Results, running: bool = False) -> None:
    plotter = Plotter(list(results.systems))
    found = [*overview(results, plotter, running), *analyses(results, plotter)]
    sections = [section for section in found if section.blocks]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser has fonts that matplotlib lacks
        write_lines(results.layout.report, [_render(results, sections, running)])
        if not running:
            _export(results, sections)
