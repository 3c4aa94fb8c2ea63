"""The lines above a TSV file's first pair: a title, and the names of the columns."""

import re
from collections import Counter
from pathlib import Path

from natlab.data.language_codes import base_language, family, is_real
from natlab.errors import UserError

SOURCE, TARGET = r"source|src|input", r"target|tgt|trg|output|ref(erence)?|translation"
EITHER = r"id|text|sentence|segment|original|article|document|summary|highlight|(in)?correct(ed)?"
GENERIC = re.compile(rf"(?i)(?:{SOURCE}|{TARGET}|{EITHER})s?\d*")
# "Ja" and "No" are text.
CODE = re.compile(r"([a-z]{2,3}|[A-Z]{2,3})([-_]([A-Za-z]{2}|[A-Za-z]{4}))?")
DEEPEST = 8  # lines in which a header is sought

type Row = list[str]


def _without_generic(cell: str) -> str:
    return "-".join(word for word in re.findall(r"[^\W_]+", cell) if not GENERIC.fullmatch(word))


def column_language(cell: str) -> str | None:
    """The language in a name such as `de`, `eng_Latn`, `German` or `source (fr)`."""
    name = _without_generic(cell[:100])
    if not (CODE.fullmatch(name) or (name.isalpha() and len(name) > 3)) or not is_real(name):
        return None
    # Nearly any three letters are the code of some small language.
    language = base_language(name)
    return language if len(language) == 2 or not name.isalpha() else None


def _is_header(row: Row) -> bool:
    cells = [cell.strip('" ') for cell in row if cell.strip('" ')]
    if len(cells) > 50 or not all(len(c) < 40 and any(map(str.isalpha, c)) for c in cells):
        return False
    names = {column_language(c) if _without_generic(c) else c.lower() for c in cells} - {None}
    return len(names) >= max(2, len(cells) / 2)


def _header_end(rows: list[Row]) -> int | None:
    """The place of the header's last line. A column may give each pair's language, as `eng` and
    `deu` do in the Tatoeba Challenge's files; that makes no header."""
    stating = Counter(
        at for row in rows for at, cell in enumerate(row[:50]) if column_language(cell)
    )
    others = ([cell for at, cell in enumerate(row) if stating[at] <= 2] for row in rows)
    named = [n for n, row in enumerate(others) if _is_header(row)]
    if not 0 < len(named) <= 2:  # more are text
        return None
    return named[-1] if named[-1] == named[0] + 1 else named[0]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def lines_above(path: Path, rows: list[Row], header: bool | int | None) -> int:
    """How many of a file's opening rows are no pairs. `header` is what the study says of it."""
    if header is not None and header is not True:
        return int(header)
    first = next((n for n, row in enumerate(rows) if _filled(row)), 0)
    found = _header_end(rows[:DEEPEST])
    if found is not None and header:
        return found + 1
    if found is not None:
        raise UserError(
            f"{path}, line {found + 1}: looks like the names of columns. "
            "Remove it, or give the file's entry `header: true` or `header: false`."
        )
    below = [_filled(row) for row in rows[first + 1 :] if _filled(row)]
    alone = bool(below) and _filled(rows[first]) == _filled(rows[first][:1]) == 1
    if alone and 2 * below.count(1) < len(below):
        raise UserError(
            f"{path}, line {first + 1}: has one field, and looks like a title. Remove it, or give "
            "the file's entry `header: N`, where N lines stand above the first pair."
        )
    return first + 1 if header else 0


def misnamed(
    names: tuple[str, str], codes: tuple[str, str], chosen: bool, counted: bool
) -> str | None:
    """What is wrong with the header of the source's and the target's column, if anything.
    `chosen` says that the study picked the columns, perhaps to translate the other way.
    `counted` says that it gave the header's lines by number; then only a swap is wrong."""
    ours = [base_language(code) for code in codes]
    sides = zip(("source", "target"), names, ours, ours[::-1], (TARGET, SOURCE), strict=True)
    for side, name, own, other, opposite in sides:
        stated = column_language(name) or base_language(name.strip('" '))
        swapped = stated == other != own or (not chosen and re.fullmatch(opposite, name.lower()))
        foreign = is_real(own) and column_language(name) and family(stated) != family(own)
        if swapped or (foreign and not counted):
            return f"the column taken as the {side} ({own}) is headed '{name}'"
    return None
