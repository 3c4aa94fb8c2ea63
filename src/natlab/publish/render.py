"""A page as one HTML file that needs no other."""

from itertools import chain, count, groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from natlab.files import write_lines
from natlab.publish import svg
from natlab.publish.page import Page, Section, slug


def _runs(section: Section) -> list[tuple[str, list[object]]]:
    """Its blocks in runs of one kind, the folded ones last, so that plots stand side by side."""

    def kind(block: object) -> str:
        return "folded" if getattr(block, "folded", False) else type(block).__name__.lower()

    ordered = sorted(section.blocks, key=lambda block: kind(block) == "folded")
    return [(name, list(blocks)) for name, blocks in groupby(ordered, kind)]


def write_html(page: Page, path: Path) -> None:
    taken = {"summary", "sentences"}

    def anchor(title: str) -> str:
        names = chain([slug(title)], (f"{slug(title)}-{n}" for n in count(2)))
        taken.add(name := next(name for name in names if name not in taken))
        return name

    sections = [*page.sections, *page.appendix]
    anchors = {id(section): anchor(section.title) for section in sections}
    for block in (block for section in sections for block in section.blocks):
        anchors[id(block)] = getattr(block, "anchor", "") or anchor(block.title)
    environment = Environment(
        loader=PackageLoader("natlab.publish"), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    text = environment.get_template("report.html").render(
        page=page, anchor=lambda thing: anchors[id(thing)], runs=_runs, inline=svg.inline
    )
    write_lines(path, [text])
