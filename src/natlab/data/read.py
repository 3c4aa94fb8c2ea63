"""Reading users' text files. Only a line feed ends a line."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Any

from natlab.errors import UserError

MAX_LINE_BYTES = 1 << 20
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
QUOTED = re.compile(r'"(?:[^"]|"")*"')
HEAD_BYTES = 1024  # of a file, in which UTF-16 shows
OPENING_LINES = 1000  # of a TSV file, from which its layout is judged


def _wide_encoding(head: bytes) -> str | None:
    """With no byte order mark, UTF-16 is often valid UTF-8, with a NUL byte in most places."""
    for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        text = head.decode(encoding, "ignore")
        spaced = (" " in text or "\n" in text) and 2 * head.count(0) > head.count(b" ")
        if "\0" not in text and (spaced or (len(text) > 1 and text.isascii())):
            return encoding[:6].upper()
    return None


def decode_lines(file: IO[bytes], name: object) -> Iterator[str]:
    """The lines of a UTF-8 stream, without their line ends or a byte order mark."""
    head, returns, number = b"", 0, 0
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(head) < HEAD_BYTES:
            head += raw[:HEAD_BYTES]
            if head.count(0) > 2 and (wide := _wide_encoding(head)):
                raise UserError(f"{name} is in {wide}. Save it as UTF-8.")
        if len(raw) > MAX_LINE_BYTES:
            raise UserError(
                f"{name}, line {number}: longer than the limit of {MAX_LINE_BYTES:,} bytes. "
                "Put one sentence on each line, ended by a line feed and not by CR alone."
            )
        try:
            line = raw.decode("utf-8").rstrip("\r\n")
        except UnicodeDecodeError as error:
            raise UserError(
                f"{name}, line {number}: not valid UTF-8 at byte {error.start + 1}. Save the file "
                "as UTF-8, not as UTF-16 or Latin-1; a compressed one must end in .gz, .xz or .bz2."
            ) from None
        if "\r" in line:
            line = line.replace("\r\t", "\t")  # what `paste` makes of two files with CRLF
            returns += line.count("\r", 1)
            if returns and number == 1 and not raw.endswith(b"\n"):
                break
        # Files joined with `cat` carry their marks along, so one may start any line.
        yield line.removeprefix("\ufeff")
    if returns >= number > 0:  # more of its lines end so than with a line feed
        raise UserError(f"{name} ends its lines with CR alone. Save it with LF or CRLF.")


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a file, unpacked if its name says so."""
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {reason}. Is it whole and rightly named?") from None


def read_lines(path: Path) -> Iterator[str]:
    with opened(path) as file:
        yield from decode_lines(file, path)


def read_aligned(
    files: Sequence[Any], read: Callable[[Any], Iterator[str]] = read_lines
) -> Iterator[tuple[str, ...]]:
    """Line i of every file, together. Spare blank lines at the end of a file are passed over."""
    for row in zip_longest(*map(read, files)):
        if None not in row:
            yield row
        elif any(line and line.strip() for line in row):
            counts = ", ".join(f"{file} has {sum(1 for _ in read(file)):,}" for file in files)
            raise UserError(
                f"Line counts differ: {counts}. Line i of each file must belong to line i of "
                "the others; look for a lost line, or a line break inside a sentence."
            )


def _refuse_quoting(path: Path, rows: list[list[str]]) -> None:
    """In text, most quotes are not laid out as a spreadsheet's are."""
    cells = [(number, cell) for number, row in enumerate(rows, 1) for cell in row if cell]
    quoted = [(number, cell) for number, cell in cells if '"' in cell]
    if not all(QUOTED.fullmatch(cell) for _, cell in quoted):
        return
    remedy = "Save it without quoting, or give its entry `quoted: true` or `quoted: false`."
    if len(quoted) == len(cells) > 10:
        raise UserError(f"{path} has quotes around every field. {remedy}")
    for number, cell in quoted:
        if '""' in cell[1:-1]:
            raise UserError(f"{path}, line {number}: has a spreadsheet's doubled quotes. {remedy}")


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def opening_rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in islice(read_lines(path), OPENING_LINES)]


def read_tsv(
    path: Path,
    columns: Sequence[int] | None = None,  # of the source and the target, from 1
    header: bool | int | None = None,  # or a number of lines; None stops at a likely header
    quoted: bool | None = None,  # likewise
) -> Iterator[tuple[str, ...]]:
    """Source and target, split at the tab. Quotes are text, unless `quoted`."""
    from natlab.data.headings import lines_above  # the engine must import without langcodes

    opening = opening_rows(path)
    if quoted is None:
        _refuse_quoting(path, opening)
    above = lines_above(path, opening, header)
    first, second = (column - 1 for column in columns or (1, 2))
    width = max(first, second) + 1
    for number, line in islice(enumerate(read_lines(path), 1), above, None):
        cells = line.split("\t")
        if len(cells) < width or (len(cells) > 2 and not columns and "".join(cells[2:]).strip()):
            if line.strip():
                raise UserError(
                    f"{path}, line {number}: expected {width} columns with tabs between, found "
                    f"{len(cells) - 1} tabs. Mend the line, or choose two with `columns: [1, 2]`."
                )
            yield "", ""
        elif quoted:
            yield _unquoted(cells[first]), _unquoted(cells[second])
        else:
            yield cells[first], cells[second]


def read_own_tsv(path: Path) -> Iterator[list[str]]:
    """A table that natlab wrote, which needs no checks."""
    with path.open(encoding="utf-8", newline="\n") as file:
        yield from (line[:-1].split("\t") for line in file)
