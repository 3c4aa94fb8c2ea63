"""A part is one parallel text, as plain data that a rule's parameter can hold.

It is `{tsv: FILE}`, `{source: FILE or None, targets: [FILE, ...]}` or `{synthetic: ARGUMENTS}`.
A TSV file may have a `layout`, which `read_tsv` takes. Targets may have `references`: for each,
the name of the text to take from an XML or SGML file.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from natlab.data.fairseq_log import is_log
from natlab.data.markup import Column, check_order
from natlab.data.read import read_aligned, read_tsv
from natlab.data.synthetic import generate
from natlab.errors import UserError

Part = dict[str, Any]


def files_of(part: Part) -> list[Path]:
    names = [part.get("tsv"), part.get("source"), *part.get("targets", [])]
    return [Path(name) for name in names if name]


def without_folders(part: Part) -> Part:
    """What is left of a part when its files are known by their names and content."""

    def name(path: str | None) -> str | None:
        return path and Path(path).name

    found = {key: value for key, value in part.items() if key != "cter"}
    found |= {key: name(part[key]) for key in ("tsv", "source") if key in part}
    return found | {"targets": list(map(name, part.get("targets", [])))}


def name_of(part: Part) -> str:
    return "synthetic data" if "synthetic" in part else str(files_of(part)[0])


def has_source(part: Part) -> bool:
    return bool(part.get("source", True))


def has_reference(part: Part) -> bool:
    return bool(part.get("targets", True))


def is_bare(part: Part) -> bool:
    """A test set with no text of its own: only outputs exist for it."""
    return not (has_source(part) or has_reference(part))


def columns_of(part: Part) -> list[Column]:
    targets = part.get("targets", [])
    names = part.get("references") or [None] * len(targets)
    source = [Column(Path(part["source"]), "src")] if part.get("source") else []
    return source + [Column(Path(f), "ref", name) for f, name in zip(targets, names, strict=True)]


def read_rows(part: Part) -> Iterator[tuple[str, ...]]:
    """Each line: its source, if the part has one, then its targets."""
    if "synthetic" in part:
        return iter(generate(**part["synthetic"]))
    if "tsv" in part:
        return read_tsv(Path(part["tsv"]), **part.get("layout", {}))
    columns = columns_of(part)
    check_order(columns)
    for column in columns:
        if not column.reader and is_log(list(islice(column.lines(), 50))):
            raise UserError(
                f"{column} is a log of fairseq, whose sentences are in another order. It can be a "
                "system's `outputs`. Here, give one sentence a line."
            )
    return read_aligned(columns, Column.lines)
