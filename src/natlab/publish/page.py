"""What a report is made of. The page, the LaTeX and the terminal each show the same tables."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Labels(dict[str, str]):
    def __missing__(self, metric: str) -> str:
        return metric  # a user's own


LABELS = _Labels()
LABELS |= {
    "bleu": "BLEU",
    "chrf": "chrF",
    "bleu_moses": "BLEU (Moses)",
    "bleu_moses_lc": "BLEU (Moses, lower case)",
    "rouge": "ROUGE-L",
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "comet": "COMET",
    "bleurt": "BLEURT",
    "gemba": "GEMBA",
    "mqm": "MQM",
    "cter_instance": "CTER (instance)",
    "cter_aggregate": "CTER (aggregate)",
    "repeat_adjacent": "Adjacent repeats, %",
}
BETTER, WORSE, NOISE = "▲", "▼", "≈"


@dataclass(frozen=True)
class Cell:
    text: str
    number: bool = False
    best: bool = False
    mark: str = ""  # of significance
    hint: str = ""


def cell(value: Any, digits: int = 2) -> Cell:
    if isinstance(value, Cell | str):
        return value if isinstance(value, Cell) else Cell(value)
    text = (
        "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.{digits}f}"
    )
    return Cell(text, number=True)


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[Any]]  # of cells, text and numbers
    notes: list[str] = field(default_factory=list)
    folded: bool = False

    def __post_init__(self) -> None:
        self.rows = [list(map(cell, row)) for row in self.rows]
        self.numeric = [any(row[n].number for row in self.rows) for n in range(len(self.header))]

    def text(self) -> str:
        rows = [
            self.header,
            *([c.text + (c.mark or " " * c.number) for c in row] for row in self.rows),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"{'<>'[n]}{width}" for n, width in zip(self.numeric, widths, strict=True)]
        return "\n".join([self.title, *("  ".join(map(format, r, formats)).rstrip() for r in rows)])


@dataclass
class Plot:
    title: str
    figure: "Figure"
    folded: bool = False


@dataclass
class Section:
    title: str
    about: str
    blocks: list[Table | Plot]


def slug(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower()).strip("-")
