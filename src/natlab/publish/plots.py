"""The kinds of plot that the report uses."""

import math
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import cycle, product
from typing import Any

import matplotlib
import numpy as np
from anyascii import anyascii
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, ScalarFormatter

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # names come from users, and `$` in one is no formula
        "svg.fonttype": "none",
        "svg.hashsalt": "natlab",
        "pdf.fonttype": 42,  # publishers refuse Type 3
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
    }
)

Points = Sequence[tuple[Any, float]]
Lines = Mapping[str, Points]
PAGE, COLUMN = 10, 3  # inches wide. A column of an ACL paper has 3.03.
SMALL = 7  # points, of all text in a column
BLUE, RED, GREY = "#3b6ea5", "#c0392b", "#8a8f98"


@cache
def _in_font(character: str) -> bool:
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return bool(font.get_char_index(ord(character)))


class Plotter:
    """Keeps each system's colour the same from plot to plot.

    With `column`, a plot is drawn at its printed size in a paper, one panel below another.
    """

    def __init__(self, names: Sequence[str], column: bool = False) -> None:
        looks = cycle(product(["-", "--", ":"], matplotlib.color_sequences["tab10"]))
        self.styles = {
            n: {"linestyle": s, "color": c} for n, (s, c) in zip(names, looks, strict=False)
        }
        self.column = column
        self.size = SMALL if column else 9
        self.line = 0.11 if column else 0.22  # inches for each row of a list

    def style(self, name: str) -> dict[str, Any]:
        return self.styles.get(name, {"linestyle": "-", "color": "black", "linewidth": 2.5})

    def text(self, text: str, characters: int = 40) -> str:
        """A PDF has no other font to fall back on, and a column no room for long lines."""
        if not self.column:
            return text
        composed = unicodedata.normalize("NFC", text)
        spelt = "".join(c if c.isspace() or _in_font(c) else anyascii(c) for c in composed)
        return textwrap.fill(spelt, characters)

    def _figure(self, panels: int, height: float, below: float = 0) -> tuple[Figure, list[Axes]]:
        """`height` is that of one panel."""
        size = (COLUMN, panels * height + below) if self.column else (PAGE, height)
        figure = Figure(figsize=size, layout="constrained")
        shape = (panels, 1) if self.column else (1, panels)
        grid = list(figure.subplots(*shape, squeeze=False).flat)
        for axes in grid:
            axes.tick_params(labelsize=self.size)
        return figure, grid

    def _label(self, axes: Axes, x: str, y: str = "") -> None:
        axes.set_xlabel(self.text(x, 40 if y else 28), size=self.size)
        axes.set_ylabel(self.text(y, 30), size=self.size)

    def _rows(self, names: Sequence[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Labels down the side, their rows' edges and their middles, in lines of text."""
        labels = [self.text(name, 24) for name in names]
        edges = np.cumsum([0, *(1 + label.count("\n") for label in labels)])
        return labels, edges, (edges[1:] + edges[:-1]) / 2

    def _lists(self, panels: Mapping[str, Mapping[str, Any]]) -> tuple[Figure, list[Any]]:
        """Panels with a row for each name. Each comes as its axes and its rows' places."""
        rows = [self._rows(list(values)) for values in panels.values()]
        height = self.line * max(edges[-1] for _, edges, _ in rows)
        figure, grid = self._figure(len(panels), height + (0.6 if self.column else 0.8))
        for axes, label, (names, edges, middles) in zip(grid, panels, rows, strict=True):
            axes.set_yticks(middles, names, linespacing=1)
            axes.set_ylim(edges[-1] + 0.1, -0.1)
            axes.locator_params("x", nbins=3 if self.column else "auto")
            self._label(axes, label)
        return figure, [(axes, middles) for axes, (*_, middles) in zip(grid, rows, strict=True)]

    def lines(self, panels: Mapping[str, Lines], y: str, counts: bool = False) -> Figure:
        """A panel for each x label. With `counts`, the scale is logarithmic above 1."""
        names = {name: self.text(name, 36) for lines in panels.values() for name in lines}
        across = min(3, 44 // (max(map(len, names.values())) + 5)) or 1
        rows = math.ceil(sum(1 + label.count("\n") for label in names.values()) / across)
        height = 1.8 if self.column else max(3.4, 0.19 * len(names))
        figure, grid = self._figure(len(panels), height, below=0.15 + 0.125 * rows)
        drawn = {}
        for axes, (x, lines) in zip(grid, panels.items(), strict=True):
            for name, points in lines.items():
                marker = "." if len(points) < 30 else None
                (drawn[name],) = axes.plot(*_columns(points), marker=marker, **self.style(name))
                if self.column:
                    drawn[name].set(linewidth=drawn[name].get_linewidth() * 0.6, markersize=3)
            self._label(axes, x, y)
            axes.grid(alpha=0.25)
            if counts:
                axes.set_yscale("symlog", linthresh=1)
                axes.yaxis.set_major_formatter(ScalarFormatter())
                axes.set_ylim(bottom=-0.1)
        below = {"loc": "outside lower center", "ncols": across, "labelspacing": 0.2}
        place: dict[str, Any] = below if self.column else {"loc": "outside right upper"}
        figure.legend(
            drawn.values(), names.values(), frameon=False, fontsize=self.size, columnspacing=1,
            **place,
        )  # fmt: skip
        return figure

    def multiples(self, lines: Lines, x: str) -> Figure:
        """A small panel each, for curves whose scales do not compare."""
        across = min(len(lines), 3 if self.column else 5)
        rows = math.ceil(len(lines) / across)
        titles = [self.text(name, 39 // across) for name in lines]
        extra = sum(
            max(t.count("\n") for t in titles[n : n + across]) for n in range(0, len(lines), across)
        )
        size = (COLUMN, 0.7 * rows + 0.11 * extra + 0.3)
        figure = Figure(figsize=size if self.column else (PAGE, 1.6 * rows + 0.3))
        figure.set_layout_engine("constrained", h_pad=0.02, w_pad=0.02)
        for index, (name, points) in enumerate(lines.items()):
            axes = figure.add_subplot(rows, across, index + 1)
            axes.set_title(titles[index], size=self.size, pad=2)
            axes.plot(*_columns(points), color=self.style(name)["color"], linewidth=1)
            axes.locator_params(nbins=2 if self.column else 3)
            axes.tick_params(labelsize=self.size, length=2, pad=1)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        figure.supxlabel(x, fontsize=self.size)
        return figure

    def labelled(
        self, panels: Mapping[str, Mapping[str, tuple[float, float]]], y: str, joined: bool = False
    ) -> Figure:
        """Named points, with speed on a logarithmic x axis. A column numbers them, with a key."""
        names = list(dict.fromkeys(name for points in panels.values() for name in points))
        marks = {name: str(n) if self.column else name for n, name in enumerate(names, 1)}
        key = [self.text(f"{marks[name]}: {name}", 40) for name in names]
        across = min(3, 46 // (max(map(len, key)) + 2)) or 1
        rows = math.ceil(sum(1 + entry.count("\n") for entry in key) / across)
        height = 2.1 if self.column else max(3.6, 0.2 * len(names))
        figure, grid = self._figure(len(panels), height, below=0.15 + 0.125 * rows)
        dots = {}
        for axes, (x, points) in zip(grid, panels.items(), strict=True):
            if joined:
                axes.plot(*_columns(list(points.values())), color=GREY, linewidth=1)
            for name, point in points.items():
                colour = BLUE if joined else self.style(name)["color"]
                (dots[name],) = axes.plot(*point, "o", color=colour, ms=3 if self.column else 6)
            axes.set(xscale="log")
            self._label(axes, x, y)
            speeds = [speed for speed, _ in points.values()]
            axes.set_xlim(
                min(speeds) / 1.25, max(speeds) * 1.25 * (max(speeds) / min(speeds)) ** 0.2
            )
            axes.margins(y=0.1)
            narrow = max(speeds) < 3 * min(speeds)
            axes.xaxis.set_major_locator(
                LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if narrow else (1, 2, 5))
            )
            axes.xaxis.set_major_formatter("{x:,g}")
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.grid(alpha=0.25)
        if self.column:
            figure.legend(
                dots.values(), key, loc="outside lower center", ncols=across, frameon=False,
                fontsize=SMALL, labelspacing=0.2, columnspacing=0.8, handlelength=0.4,
                handletextpad=0.4,
            )  # fmt: skip
        figure.draw_without_rendering()  # where names fit depends on the final layout
        figure.set_layout_engine("none")
        for axes, points in zip(grid, panels.values(), strict=True):
            _name_points(axes, {marks[n]: p for n, p in points.items()}, min(self.size, 8))
        return figure

    def bars(self, panels: Mapping[str, Mapping[str, float]], form: str = "{:,.1f}") -> Figure:
        figure, lists = self._lists(panels)
        for (axes, places), values in zip(lists, panels.values(), strict=True):
            drawn = axes.barh(places, list(values.values()), color=BLUE)
            axes.bar_label(drawn, fmt=form, padding=3, size=self.size)
            axes.set_xlim(0, 1.15 * max(values.values()) or 1)
        return figure

    def intervals(
        self, panels: Mapping[str, Mapping[str, tuple[float, float, float, bool]]]
    ) -> Figure:
        """Each row is a difference, its low and high ends, and whether it is significant."""
        figure, lists = self._lists(panels)
        for (axes, places), rows in zip(lists, panels.values(), strict=True):
            for place, (delta, low, high, significant) in zip(places, rows.values(), strict=True):
                colour = GREY if not significant else BLUE if delta > 0 else RED
                axes.plot(
                    [low, delta, high], [place] * 3, marker="o", markevery=[1], color=colour,
                    ms=3 if self.column else 6,
                )  # fmt: skip
            axes.axvline(0, color="black", linewidth=0.6)
        return figure

    def heat(
        self, panels: Mapping[str, Mapping[tuple[str, str], float]], colours: str = "Blues"
    ) -> Figure:
        """Values by row and column. The panels share their rows, columns and scale."""
        cells = [key for values in panels.values() for key in values]
        rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        if self.column and len(columns) > max(len(rows), 7):  # a column has more room downwards
            turned = {n: {(c, r): v for (r, c), v in p.items()} for n, p in panels.items()}
            return self.heat(turned, colours)
        everything = [value for values in panels.values() for value in values.values()]
        low, high = min(everything), max(everything)
        across = len(columns) * (4 if self.column else len(panels))
        heads = [self.text(name, 24) for name in columns]
        names, edges, middles = self._rows(rows)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if across > 7 else {}
        margin = 0.9 + 0.8 * bool(slant)
        if self.column:
            slant, margin = {"rotation": 90}, 0.4 + 0.06 * min(24, max(map(len, heads)))
        figure, grid = self._figure(len(panels), margin + 1.1 * self.line * edges[-1])
        for axes, (label, values) in zip(grid, panels.items(), strict=True):
            matrix = np.array([[values.get((r, c), np.nan) for c in columns] for r in rows])
            axes.pcolormesh(
                range(len(columns) + 1), edges, matrix, cmap=colours, vmin=low,
                vmax=high + (high - low) / 2, edgecolor="white",
            )  # fmt: skip
            for (row, column), value in np.ndenumerate(matrix):
                text = "" if np.isnan(value) else f"{value:.{0 if across > 24 else 1}f}"
                axes.text(
                    column + 0.5, middles[row], text, ha="center", va="center",
                    fontsize=self.size - 1, in_layout=False,
                )  # fmt: skip
            axes.set_xticks(np.arange(len(columns)) + 0.5, heads, **slant)
            named = self.column or axes is grid[0]
            axes.set_yticks(middles, names if named else [""] * len(rows), linespacing=1)
            axes.set_title(label, size=self.size)
            axes.set_ylim(edges[-1], 0)
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        return figure


def _columns(points: Points) -> tuple[list[Any], list[float]]:
    return [x for x, _ in points], [y for _, y in points]


def _name_points(axes: Axes, points: Mapping[str, tuple[float, float]], size: int) -> None:
    """Names go beside their points, and move down until they cover no other."""
    spots = {name: axes.transData.transform(p) * 72 / axes.figure.dpi for name, p in points.items()}
    taken = [(x - 3, x + 3, y) for x, y in spots.values()]  # left, right and middle, in points
    for name, (x, y) in sorted(spots.items(), key=lambda item: -item[1][1]):
        left, right = x + 6, x + 6 + 5 * len(name)
        shifts = (sign * (size + 1) * step for step in range(40) for sign in (1, -1))
        free = (
            s
            for s in shifts
            if axes.bbox.y0 < (y + s) * axes.figure.dpi / 72 < axes.bbox.y1
            and all(abs(y + s - m) > size or a > right or b < left for a, b, m in taken)
        )
        shift = next(free, 0)
        taken.append((left, right, y + shift))
        line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "relpos": (0, 0.5)}
        axes.annotate(
            name, points[name], (6, shift), textcoords="offset points", va="center", fontsize=size,
            arrowprops=line if shift else None,
        )  # fmt: skip
