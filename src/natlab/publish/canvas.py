"""A figure that fits a paper's column, and so a phone. Lengths are in points.

Margins come from the labels' widths, as a layout engine would draw each figure several times.
"""

import textwrap
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

import matplotlib
from anyascii import anyascii
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.textpath import TextToPath

WIDTH = 216  # 3 inches
SMALL, LINE = 6, 7.5  # the size of names and values, and the height that one takes
LONGEST = 26  # characters of a name
INK, GREY, RULE = "#1d2430", "#7f8792", "#d9dee5"  # the page swaps INK and RULE in a dark theme
BLUE, RED = "#3f7fc4", "#d0503c"

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # names come from users, and `$` in one is no formula
        "svg.fonttype": "none",
        "pdf.fonttype": 42,  # publishers refuse Type 3
        "text.hinting": "no_hinting",  # or widths would differ from one format to another
        "font.size": 6.5,
        "text.color": INK,
        "axes.labelcolor": INK,
        "axes.edgecolor": INK,
        "axes.linewidth": 0.5,
        "axes.facecolor": "none",
        "figure.facecolor": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "axes.axisbelow": True,
        "grid.color": RULE,
        "grid.linewidth": 0.4,
        "xtick.color": INK,
        "ytick.color": INK,
        "xtick.major.size": 2,
        "ytick.major.size": 2,
        "xtick.major.width": 0.5,
        "ytick.major.width": 0.5,
        "lines.linewidth": 0.9,
        "lines.markersize": 3.2,
        "lines.markeredgewidth": 0,
    }
)


@cache
def spelt(text: str) -> str:
    """With Latin letters for those that the font lacks, which a PDF would show as boxes."""
    font, composed = get_font(findfont(FontProperties())), unicodedata.normalize("NFC", text)
    return "".join(c if c == "\n" or font.get_char_index(ord(c)) else anyascii(c) for c in composed)


def short(name: str, most: int = LONGEST) -> str:
    name = spelt(name)
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"


@cache
def width_of(text: str, size: float = SMALL) -> float:
    font = FontProperties(size=size)
    return float(TextToPath().get_text_width_height_descent(text, font, False)[0])


def room_for(names: Iterable[str]) -> float:
    return max(width_of(short(name)) for name in names) + 6


class Canvas:
    """`label` stands under the figure. `height` is that of the rest."""

    def __init__(self, height: float, label: str = "") -> None:
        lines = textwrap.wrap(spelt(label), 54)
        self.floor = 8.0 * len(lines) + 3
        self.top = self.floor + height
        self.figure = Figure(figsize=(WIDTH / 72, (self.top + 4) / 72), dpi=72)
        self.points = self.figure.transFigure.inverted()
        self.reach = max((width_of(line, 6.5) for line in lines), default=0) / 2 + 2
        self.label = self.write(WIDTH / 2, 2, "\n".join(lines), ha="center", va="bottom", size=6.5)

    def centre_label(self, left: float, right: float) -> None:
        self.label.set_x(min(max((left + right) / 2, self.reach), WIDTH - self.reach) / WIDTH)

    def axes(self, left: float, right: float, y: str = "", below: float = 12) -> Axes:
        """Between these margins, with room below for the x axis's numbers."""
        low, high = self.points.transform([(left, self.floor + below), (WIDTH - right, self.top)])
        self.centre_label(left, WIDTH - right)
        middle = (self.floor + below + self.top) / 2
        self.write(1, middle, short(y, 40), size=6.5, rotation=90, ha="left", va="center")
        return self.figure.add_axes((*low, *(high - low)))

    def write(self, x: float, y: float, text: str, **style: Any) -> Text:
        usual: dict[str, Any] = {"size": SMALL, "va": "center_baseline"}
        across, up = self.points.transform((x, y))
        return self.figure.text(across, up, text, **usual | style)

    def draw(self, points: Any, **style: Any) -> None:  # [point, 2]
        self.figure.add_artist(Line2D(*self.points.transform(points).T, **style))

    def fill(self, x: float, y: float, width: float, height: float, **style: Any) -> None:
        low, high = self.points.transform([(x, y), (x + width, y + height)])
        box = Rectangle(low, *(high - low), linewidth=0, **style)
        self.figure.add_artist(box)
