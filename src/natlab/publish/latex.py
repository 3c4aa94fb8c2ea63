"""A table as LaTeX that needs only booktabs, and fits the page of a plain `article`.

TeX does not run here, so widths are estimated, a little generously. Long cells are broken into
lines, and a table that is still too wide or too long is cut into parts.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anyascii import anyascii

from natlab.publish.page import BETTER, NOISE, WORSE, Cell, Table

WIDTH = 38.5  # of the page, in ems of \footnotesize, at 10, 11 or 12 points
HEIGHT = 40  # lines, which leaves room for a caption
GAP = 1.0  # ems between columns
NARROWEST = 7.0  # ems, for a column of text that has to be broken
TALLEST = 18  # lines of one cell

_COMMANDS = {c: f"\\{c}" for c in "&%#_{}"} | {
    "$": r"$\$$",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    '"': "{''}",
    "`": "{}`",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "œ": r"\oe{}",
    "Œ": r"\OE{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "\u0131": r"\i{}",
    "\u2013": r"\textendash{}",
    "…": r"\dots{}",
    BETTER: r"$^\uparrow$",
    WORSE: r"$^\downarrow$",
    NOISE: r"$^\approx$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "±": r"$\pm$",
    "\u00d7": r"$\times$",
    "\u2212": "$-$",
    "→": r"$\to$",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho"
_GREEK += " varsigma sigma tau upsilon phi chi psi omega"
_COMMANDS |= {chr(code): f"$\\{name}$" for code, name in enumerate(_GREEK.split(), 0x3B1)}
# The accents of LaTeX's default fonts, by Unicode's combining mark.
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_EMS = {
    character: ems
    for characters, ems in [
        ("ijlf.,:;!'`[]| ", 0.31),
        ("Itrs-()", 0.41),
        ("0123456789acegoz/?*{}$\\~^", 0.5),
        ("bdhknpquvxyßøłSJ" + BETTER + WORSE + "†‡", 0.56),
        ('mMW%#æœÆŒ→"', 1.03),
        ("…", 1.35),
    ]
    for character in characters
}


def _letter(character: str) -> str | None:
    """In LaTeX, if its default fonts have the character."""
    base, *marks = list(unicodedata.normalize("NFD", character))
    if character in _COMMANDS or (character.isascii() and character.isprintable()):
        return _COMMANDS.get(character, character)
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return None


def _settable(text: str) -> str:
    """With Latin letters in place of those that pdflatex would stop at."""
    spaced = " ".join(unicodedata.normalize("NFC", text).split())
    spelt = "".join(c if _letter(c) else anyascii(c) for c in spaced)
    return "".join(filter(str.isprintable, spelt))


def _width(text: str, bold: bool = False) -> float:
    letters = (unicodedata.normalize("NFD", character)[0] for character in text)
    return sum(_EMS.get(letter, 0.79) for letter in letters) * (1.17 if bold else 1)


def _broken(text: str, width: float) -> list[str]:
    """Into lines: between words where that is possible."""
    lines = [""]
    for word in text.split(" "):
        if lines[-1] and _width(f"{lines[-1]} {word}") > width:
            lines.append("")
        for character in " " * bool(lines[-1]) + word:
            if _width(lines[-1] + character) > width:
                lines.append("")
            lines[-1] += character
            if len(lines) > TALLEST:
                return [*lines[: TALLEST - 1], "…"]
    return lines


@dataclass
class _Column:
    cells: list[Cell]  # the heading first
    numeric: bool

    def __post_init__(self) -> None:
        self.texts = [_settable(cell.text + cell.mark) for cell in self.cells]
        pairs = zip(self.texts, self.cells, strict=True)
        heading, *body = (_width(text, cell.best) for text, cell in pairs)
        word = max(map(_width, self.texts[0].split(" ")))
        self.natural = max(heading, *body)
        self.unbroken = max(min(word, NARROWEST), *body)  # only the heading has several lines
        self.least = self.unbroken if self.numeric else min(self.unbroken, NARROWEST)

    def lines(self, width: float) -> list[list[str]]:
        return [_broken(text, width + 1e-6) for text in self.texts]

    def latex(self, row: int, lines: list[str]) -> str:
        texts = ["".join(_letter(c) or "" for c in line) for line in lines]
        texts = [t.replace("--", "-{}-").replace("--", "-{}-") for t in texts]  # not a dash
        if self.numeric and row:
            texts = ["$-$" + t[1:] if t.startswith("-") else t for t in texts]
        texts = [f"\\textbf{{{t}}}" if self.cells[row].best else t for t in texts]
        if len(texts) == 1:
            return texts[0]
        start = f"\\begin{{tabular}}[{'t' if row else 'b'}]{{@{{}}{'lr'[self.numeric]}@{{}}}}"
        return start + r"\\".join(texts) + r"\end{tabular}"


def _groups(columns: list[_Column], keys: int) -> Iterator[list[_Column]]:
    """Columns that fit side by side. Each group begins with those that say what a row is."""
    group = columns[:keys]
    for column in columns[keys:]:
        if len(group) > keys and sum(c.least + GAP for c in group) + column.least > WIDTH:
            yield group
            group = columns[:keys]
        group.append(column)
    yield group


def _widths(columns: list[_Column]) -> list[float]:
    """Spare room goes first to the cells, and then to the headings. Small needs are met first."""
    widths = [column.least for column in columns]
    for wanted in ([c.unbroken for c in columns], [c.natural for c in columns]):
        order = sorted((wanted[n] - width, n) for n, width in enumerate(widths))
        for done, (_, n) in enumerate(order):
            spare = WIDTH - sum(widths) - GAP * (len(columns) - 1)
            widths[n] = min(wanted[n], widths[n] + max(spare, 0) / (len(order) - done))
    return widths


def _comment(text: str) -> str:
    return "% " + "".join(filter(str.isprintable, " ".join(text.split())))


def _tabulars(columns: list[_Column]) -> Iterator[list[str]]:
    broken = [column.lines(w) for column, w in zip(columns, _widths(columns), strict=True)]
    heights = [max(map(len, row)) for row in zip(*broken, strict=True)]

    def line(row: int) -> str:
        cells = [c.latex(row, lines[row]) for c, lines in zip(columns, broken, strict=True)]
        written = (column.cells[row].text for column in columns)
        respelt = [t[:200] for t in written if not all(map(_letter, " ".join(t.split())))]
        return " & ".join(cells) + r" \\" + f" {_comment('; '.join(respelt))}" * bool(respelt)

    def tabular(rows: Sequence[int]) -> list[str]:
        aligned = "".join("lr"[column.numeric] for column in columns)
        return [
            rf"{{\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2}em}}\noindent",
            rf"\begin{{tabular}}{{@{{}}{aligned}@{{}}}}",
            *(r"\toprule", line(0), r"\midrule", *map(line, rows), r"\bottomrule"),
            r"\end{tabular}}",
        ]

    rows: list[int] = []
    for row in range(1, len(heights)):
        if rows and sum(heights[r] for r in [0, *rows, row]) > HEIGHT:
            yield tabular(rows)
            rows = []
        rows.append(row)
    yield tabular(rows)


def latex_parts(table: Table) -> list[list[str]]:
    """The lines of each file: one, unless the table cannot fit a page."""
    columns = [
        _Column([Cell(heading), *(row[n] for row in table.rows)], table.numeric[n])
        for n, heading in enumerate(table.header)
    ]
    # The second column tells rows apart where the first repeats, as a metric does after a pair.
    keys = 1 + (len({row[0].text for row in table.rows}) < len(table.rows))
    parts = [part for group in _groups(columns, keys) for part in _tabulars(group)]
    comments = list(map(_comment, [table.title, *table.notes]))
    if len(parts) == 1:
        return [comments + parts[0]]
    # In print too, so that no reader takes a part for the whole.
    return [
        [
            *comments,
            *part,
            rf"\par\smallskip{{\footnotesize\noindent Part {n} of {len(parts)}.\par}}",
        ]
        for n, part in enumerate(parts, 1)
    ]
