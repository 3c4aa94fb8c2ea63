"""The report: one page that needs no other file."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from natlab.engine.journal import select
from natlab.publish import plots
from natlab.publish.results import Results, optional_json


def render(results: Results) -> str:
    figures = {}
    for title, kind, key in [
        ("Training loss", "loss", "loss"),
        ("Validation BLEU", "validation", "bleu"),
    ]:
        lines = {
            name: [(event["update"], event[key]) for event in select(events, kind)]
            for name, events in results.journals.items()
        }
        if lines:
            figures[title] = plots.curves(lines, "update", title)
    layout, study = results.layout, results.study
    environment = Environment(
        loader=PackageLoader("natlab.publish"), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        results=results,
        study=study,
        figures=figures,
        filters={c: optional_json(layout.corpus(c).filtered) for c in study["corpora"]},
        overlaps={t: optional_json(layout.overlap(t)) for t in study["tests"]},
    )
