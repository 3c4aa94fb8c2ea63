"""What a report is made of. The page, the LaTeX and the terminal each show the same tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlencode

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


class Link(NamedTuple):
    text: str
    to: str  # an address in the page: an anchor, and perhaps ?key=value for what to show there


type Prose = list[str | Link]


@dataclass(frozen=True)
class Cell:
    text: str
    number: bool = False
    best: bool = False
    mark: str = ""  # of significance
    hint: str = ""
    prose: tuple[str | Link, ...] = ()  # the text again, where some of it is links


def linked(*prose: str | Link) -> Cell:
    return Cell("".join(p if isinstance(p, str) else p.text for p in prose), prose=prose)


def listing(items: Sequence[str | Link]) -> Prose:
    """As in a sentence: a, b and c."""
    joints = [", "] * (len(items) - 2) + [" and "] * (len(items) > 1) + [""] * bool(items)
    return [span for pair in zip(items, joints, strict=True) for span in pair if span]


def to_card(system: str) -> Link:
    return Link(system, f"system:{quote(system, safe='')}")


def to_line(text: str, test: str, line: int) -> Link:
    return Link(text, f"sentences?{urlencode({'test': test, 'line': line})}")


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
    systems: list[str] = field(default_factory=list)  # of each row, where its first cell is not
    anchor: str = ""  # if links need one that no other title can share

    def __post_init__(self) -> None:
        self.rows = [list(map(cell, row)) for row in self.rows]
        self.numeric = [any(row[n].number for row in self.rows) for n in range(len(self.header))]

    @property
    def longest_number(self) -> int:
        return max((len(c.text) for row in self.rows for c in row if c.number), default=0)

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
    note: str = ""


@dataclass
class Card:
    title: str  # the system
    facts: dict[str, Cell]
    settings: dict[str, str]

    @property
    def anchor(self) -> str:
        return to_card(self.title).to


type Blocks = Iterator[Table | Plot]


@dataclass
class Section:
    title: str
    about: str
    blocks: Sequence[Table | Plot | Card]


@dataclass(kw_only=True)
class Page:
    title: str
    subtitle: str
    warnings: list[Cell]
    summary: list[Cell]  # sentences
    sections: list[Section]
    systems: list[str]  # that a reader can follow
    sentences: dict[str, Any] | None = None  # the sentence browser's data
    appendix: list[Section] = field(default_factory=list)  # after the sentences, and not exported

    def blocks(self) -> list[Table | Plot | Card]:
        return [block for section in self.sections for block in section.blocks]


def slug(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower()).strip("-")
