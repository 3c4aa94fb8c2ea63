"""A spec says where one parallel text is, as plain data that a job and study.json can hold.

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

TextSpec = dict[str, Any]


def files_of(spec: TextSpec) -> list[Path]:
    names = [spec.get("tsv"), spec.get("source"), *spec.get("targets", [])]
    return [Path(name) for name in names if name]


def without_folders(spec: TextSpec) -> TextSpec:
    """What is left of a spec when its files are known by their names and content."""

    def name(path: str | None) -> str | None:
        return path and Path(path).name

    found = {key: value for key, value in spec.items() if key != "cter"}
    found |= {key: name(spec[key]) for key in ("tsv", "source") if key in spec}
    return found | {"targets": list(map(name, spec.get("targets", [])))}


def name_of(spec: TextSpec) -> str:
    return "synthetic data" if "synthetic" in spec else str(files_of(spec)[0])


def has_source(spec: TextSpec) -> bool:
    return bool(spec.get("source", True))


def has_reference(spec: TextSpec) -> bool:
    return bool(spec.get("targets", True))


def is_bare(spec: TextSpec) -> bool:
    """A test set with no text of its own: only outputs exist for it."""
    return not (has_source(spec) or has_reference(spec))


def columns_of(spec: TextSpec) -> list[Column]:
    targets = spec.get("targets", [])
    names = spec.get("references") or [None] * len(targets)
    source = [Column(Path(spec["source"]), "src")] if spec.get("source") else []
    return source + [Column(Path(f), "ref", name) for f, name in zip(targets, names, strict=True)]


def read_rows(spec: TextSpec) -> Iterator[tuple[str, ...]]:
    """Each line: its source, if the spec has one, then its targets."""
    if "synthetic" in spec:
        return iter(generate(**spec["synthetic"]))
    if "tsv" in spec:
        return read_tsv(Path(spec["tsv"]), **spec.get("layout", {}))
    columns = columns_of(spec)
    check_order(columns)
    for column in columns:
        if not column.reader and is_log(list(islice(column.lines(), 50))):
            raise UserError(
                f"{column} is a log of fairseq, whose sentences are in another order. It can be a "
                "system's `outputs`. Here, give one sentence a line."
            )
    return read_aligned(columns, Column.lines)
