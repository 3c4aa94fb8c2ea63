"""The rows of a file of MQM annotations: a workbook, or text however a spreadsheet saved it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize
from zipfile import ZipFile

from charset_normalizer import from_bytes
from openpyxl import load_workbook

from natlab.data.read import opened
from natlab.errors import UserError

SHEET_COLUMNS = {"id", "category", "severity"}
WMT_COLUMNS = {"system", "segid", "rater", "source", "category", "severity"}
USED_COLUMNS = SHEET_COLUMNS | WMT_COLUMNS | {"annotator", "target"}
# Latin-1 takes any bytes, so ids and categories survive every other Windows code page too.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
MAX_BYTES = 200_000_000  # unpacked
LAST_ROW = 1 << 20  # of a tab, in Excel too
LONGEST_NAME = 100  # of a column

type Rows = Iterable[tuple[int, Sequence[object]]]  # each with its number, from 1


class AnnotationTable(NamedTuple):
    path: Path
    name: str  # the file, and the tab of a workbook
    is_wmt: bool
    rows: dict[str, dict[str, str]]  # by their place, as messages give it; then by column
    parts: dict[str, int]  # by place too: its header's row, as joined files have several


def plain(name: str) -> str:
    """A name without its case, letter width, spaces and punctuation."""
    return re.sub(r"[\W_]", "", normalize("NFKC", name).lower())


def read_tables(path: Path) -> list[AnnotationTable]:
    with opened(path) as file:
        data = file.read(MAX_BYTES + 1)
    _check_size(path, len(data))
    if data.startswith(b"PK\x03\x04"):
        found = _workbook_tables(path, data)
    else:
        text = from_bytes(data, cp_isolation=ENCODINGS, threshold=float("inf")).best()
        found = [_as_table(path, str(path), _split_text(path, str(text)))]
    if tables := [table for table in found if table]:
        return tables
    raise UserError(
        f"{path} has no header row with the columns id, category and severity, or with WMT's "
        "system, seg_id, rater, source, category and severity. Keep the header, and save the "
        "file as .xlsx or CSV."
    )


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes. Split it.")


def _workbook_tables(path: Path, data: bytes) -> list[AnnotationTable | None]:
    try:
        _check_size(path, sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()))
        # Read a row at a time, or one stray cell far away would fill memory with empty ones.
        tabs = load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
        tables = []
        for tab in tabs:
            tab.reset_dimensions()  # the size that a file states may be wrong
            rows = enumerate(tab.iter_rows(max_row=LAST_ROW, values_only=True), 1)
            tables.append(_as_table(path, f"{path}, tab '{tab.title}'", rows))
        return tables
    except UserError:
        raise
    except Exception as error:  # openpyxl meets damage with errors of every kind
        reason = str(error).partition("\n")[0][:200]
        raise UserError(
            f"Cannot read {path}: {reason}. It must be whole, and .xlsx or text."
        ) from None


def _column(heading: str) -> str:
    """A numbered "category 2" is a second `category`: passing over it would lose its errors."""
    name = re.sub(r"(?<=category|severity)\d+$", "", plain(heading))
    return "segid" if name == "globalsegid" else name  # as in WMT23


def _header(cells: Iterable[object]) -> dict[int, str] | None:
    """The names of the columns that are used, by their place, if these cells are a header."""
    texts = ((at, cell) for at, cell in enumerate(cells) if isinstance(cell, str))
    names = ((at, _column(text)) for at, text in texts if len(text) <= LONGEST_NAME)
    used = {at: name for at, name in names if name in USED_COLUMNS}
    found = set(used.values())
    return used if found >= SHEET_COLUMNS or found >= WMT_COLUMNS else None


def _split_text(path: Path, text: str) -> Iterator[tuple[int, list[str]]]:
    """The rows of delimited text, from its header on. The delimiter is the one that yields one."""
    lines = io.StringIO(text, newline="")
    for start, line in enumerate(lines, 1):
        for delimiter in "\t,;":
            if not (names := _header(line.split(delimiter))):
                continue
            rest = chain([line], lines)
            # WMT's quotes are text, unless a spreadsheet has quoted even the header.
            if delimiter == "\t" and not set(names.values()) >= SHEET_COLUMNS and '"' not in line:
                yield from enumerate((row.split("\t") for row in rest), start)
                return
            number = start
            try:
                # Strict, because a quote left open would swallow the rows below it.
                for cells in csv.reader(rest, delimiter=delimiter, strict=True):
                    yield number, cells
                    number += 1
            except csv.Error as error:
                raise UserError(
                    f"{path}, row {number}: {error}. Look for a stray quotation mark."
                ) from None
            return


def _as_table(path: Path, name: str, grid: Rows) -> AnnotationTable | None:
    """The rows below the header, if there is one."""
    filled = ((number, row) for number, row in grid if any(row))
    start, used = next(((n, found) for n, row in filled if (found := _header(row))), (0, {}))
    if not used:
        return None
    names = list(used.values())
    for column in ("id", "category", "severity", "annotator"):
        if names.count(column) > 1:
            raise UserError(
                f"{name}, row {start}: two columns are named '{column}'. Keep one, and give each "
                "error a row of its own."
            )
    places = {column: at for at, column in used.items()}
    table, part = AnnotationTable(path, name, not set(names) >= SHEET_COLUMNS, {}, {}), start
    for number, row in filled:
        cells = {
            column: "" if at >= len(row) or row[at] is None else str(row[at]).strip()
            for column, at in places.items()
        }
        if all(_column(cell) == column for column, cell in cells.items()):
            part = number
        elif any(cells.values()):
            place = f"{name}, row {number}"
            table.rows[place], table.parts[place] = cells, part
    return table
