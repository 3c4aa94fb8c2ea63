"""The report's tables and plots as files for a paper."""

from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from natlab.files import replacing, write_lines
from natlab.publish.latex import latex_parts
from natlab.publish.page import Plot, Table, slug


def export(blocks: Iterable[object], destination: Path) -> None:
    """Blocks that are neither a table nor a plot are left out."""
    taken: set[str] = set()

    def unused(title: str, suffix: str) -> str:
        start = slug(title).encode()[:180].decode(errors="ignore")
        # Titles may differ only in punctuation.
        stems = chain([start, f"{start}-again"], (f"{start}-again-{n}" for n in count(2)))
        stem = next(stem for stem in stems if stem + suffix not in taken)
        taken.add(stem + suffix)
        return stem

    with replacing(destination) as folder:
        folder.mkdir()
        for block in blocks:
            if isinstance(block, Plot):
                path = folder / f"{unused(block.title, '.pdf')}.pdf"
                block.figure.savefig(path, metadata={"CreationDate": None})
            elif isinstance(block, Table) and block.rows:
                stem = unused(block.title, ".tex")
                for number, lines in enumerate(latex_parts(block), 1):
                    name = unused(f"{stem}-part-{number}", ".tex") if number > 1 else stem
                    write_lines(folder / f"{name}.tex", lines)
