"""Reading users' text files. Only a line feed ends a line."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Any

from natlab.errors import UserError

MAX_LINE_BYTES = 1 << 20
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}


def decode_lines(file: IO[bytes], name: object) -> Iterator[str]:
    """The lines of a UTF-8 stream, without their line ends or a byte order mark."""
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(raw) > MAX_LINE_BYTES:
            raise UserError(
                f"{name}, line {number}: longer than the limit of {MAX_LINE_BYTES:,} bytes. "
                "Put one sentence on each line, ended by a line feed."
            )
        if number == 1 and not raw.endswith(b"\n") and raw.count(b"\r") > 1:
            raise UserError(f"{name} ends its lines with CR alone. Save it with LF or CRLF.")
        try:
            line = raw.decode("utf-8")
        except UnicodeDecodeError as error:
            raise UserError(
                f"{name}, line {number}: not valid UTF-8 at byte {error.start + 1}. "
                "Save the file as UTF-8; a compressed one must end in .gz, .xz or .bz2."
            ) from None
        # Files joined with `cat` carry their marks along, so one may start any line.
        yield line.rstrip("\r\n").removeprefix("\ufeff")


def read_lines(path: Path) -> Iterator[str]:
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield from decode_lines(file, path)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {reason}. Is it whole and rightly named?") from None


def read_aligned(paths: Sequence[Path]) -> Iterator[tuple[str, ...]]:
    """Line i of every file, together. Spare blank lines at the end of a file are passed over."""
    for row in zip_longest(*map(read_lines, paths)):
        if None not in row:
            yield row
        elif any(line and line.strip() for line in row):
            counts = ", ".join(f"{p} has {sum(1 for _ in read_lines(p)):,}" for p in paths)
            raise UserError(
                f"Line counts differ: {counts}. Line i of each file must belong to line i of "
                "the others; look for a lost line, or a line break inside a sentence."
            )


def read_tsv(path: Path) -> Iterator[tuple[str, ...]]:
    """Source and target, split at the tab. Quotes are text."""
    opening = list(islice(read_lines(path), 50))
    if (
        len(opening) > 5
        and all(re.fullmatch(r'".*"\t".*"|', line) for line in opening)
        and any(opening)
    ):
        raise UserError(f"{path} has quotes around every field. Save it without quoting.")
    for number, line in enumerate(read_lines(path), 1):
        source, *rest = line.split("\t")
        if line.strip() and (not rest or "".join(rest[1:]).strip()):
            raise UserError(
                f"{path}, line {number}: expected a source and a target with one tab between, "
                f"found {len(rest)} tabs. Keep just those two columns, or give two files."
            )
        yield source, rest[0] if rest else ""


def read_own_tsv(path: Path) -> Iterator[list[str]]:
    """A table that natlab wrote, which needs no checks."""
    with path.open(encoding="utf-8", newline="\n") as file:
        yield from (line[:-1].split("\t") for line in file)
