"""The kinds of plot that the report uses."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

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
WIDTH = 10  # inches
BLUE, RED, GREY = "#3b6ea5", "#c0392b", "#8a8f98"


class Plotter:
    """Keeps each system's colour the same from plot to plot."""

    def __init__(self, names: Sequence[str]) -> None:
        looks = cycle(product(["-", "--", ":"], matplotlib.color_sequences["tab10"]))
        self.styles = {
            n: {"linestyle": s, "color": c} for n, (s, c) in zip(names, looks, strict=False)
        }

    def style(self, name: str) -> dict[str, Any]:
        return self.styles.get(name, {"linestyle": "-", "color": "black", "linewidth": 2.5})

    def lines(self, panels: Mapping[str, Lines], y: str, counts: bool = False) -> Figure:
        """A panel for each x label. With `counts`, the scale is logarithmic above 1."""
        names = list(dict.fromkeys(name for lines in panels.values() for name in lines))
        figure, grid = _figure(len(panels), max(3.4, 0.19 * len(names)))
        drawn = {}
        for axes, (x, lines) in zip(grid, panels.items(), strict=True):
            for name, points in lines.items():
                marker = "." if len(points) < 30 else None
                (drawn[name],) = axes.plot(*_columns(points), marker=marker, **self.style(name))
            axes.set(xlabel=x, ylabel=y)
            axes.grid(alpha=0.25)
            if counts:
                axes.set_yscale("symlog", linthresh=1)
                axes.yaxis.set_major_formatter(ScalarFormatter())
                axes.set_ylim(bottom=-0.1)
        figure.legend(drawn.values(), drawn, loc="outside right upper", frameon=False)
        return figure

    def multiples(self, lines: Lines, x: str) -> Figure:
        """A small panel each, for curves whose scales do not compare."""
        rows = math.ceil(len(lines) / 5)
        figure = Figure(figsize=(WIDTH, 1.6 * rows + 0.3), layout="constrained")
        for index, (name, points) in enumerate(lines.items(), 1):
            axes = figure.add_subplot(rows, min(len(lines), 5), index, title=name)
            axes.plot(*_columns(points), color=self.style(name)["color"], linewidth=1)
            axes.locator_params(nbins=3)
        figure.supxlabel(x, fontsize=9)
        return figure

    def labelled(
        self, panels: Mapping[str, Mapping[str, tuple[float, float]]], y: str, joined: bool = False
    ) -> Figure:
        """Named points, with speed on a logarithmic x axis."""
        figure, grid = _figure(len(panels), max(3.6, 0.2 * max(map(len, panels.values()))))
        for axes, (x, points) in zip(grid, panels.items(), strict=True):
            if joined:
                axes.plot(*_columns(list(points.values())), color=GREY, linewidth=1)
            for name, point in points.items():
                axes.plot(*point, "o", color=BLUE if joined else self.style(name)["color"])
            axes.set(xlabel=x, ylabel=y, xscale="log")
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
        figure.draw_without_rendering()  # where names fit depends on the final layout
        figure.set_layout_engine("none")
        for axes, points in zip(grid, panels.values(), strict=True):
            _name_points(axes, points)
        return figure


def _figure(panels: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def _columns(points: Points) -> tuple[list[Any], list[float]]:
    return [x for x, _ in points], [y for _, y in points]


def _name_points(axes: Axes, points: Mapping[str, tuple[float, float]]) -> None:
    """Names go beside their points, and move down until they cover no other."""
    spots = {name: axes.transData.transform(p) * 72 / axes.figure.dpi for name, p in points.items()}
    taken = [(x - 3, x + 3, y) for x, y in spots.values()]  # left, right and middle, in points
    for name, (x, y) in sorted(spots.items(), key=lambda item: -item[1][1]):
        left, right = x + 6, x + 6 + 5 * len(name)
        shifts = (sign * 9 * step for step in range(40) for sign in (1, -1))
        free = (
            s
            for s in shifts
            if all(abs(y + s - m) > 8 or a > right or b < left for a, b, m in taken)
        )
        shift = next(free, 0)
        taken.append((left, right, y + shift))
        line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "relpos": (0, 0.5)}
        axes.annotate(
            name, points[name], (6, shift), textcoords="offset points", va="center", fontsize=8,
            arrowprops=line if shift else None,
        )  # fmt: skip


def bars(panels: Mapping[str, Mapping[str, float]], form: str = "{:,.1f}") -> Figure:
    figure, grid = _figure(len(panels), 0.8 + 0.22 * max(map(len, panels.values())))
    for axes, (label, values) in zip(grid, panels.items(), strict=True):
        axes.bar_label(
            axes.barh(list(values), list(values.values()), color=BLUE), fmt=form, padding=3
        )
        axes.set(xlabel=label, xlim=(0, 1.15 * max(values.values()) or 1))
        axes.set_ylim(len(values) - 0.4, -0.6)
    return figure


def intervals(panels: Mapping[str, Mapping[str, tuple[float, float, float, bool]]]) -> Figure:
    """Each row is a difference, its low and high ends, and whether it is significant."""
    figure, grid = _figure(len(panels), 0.8 + 0.22 * max(map(len, panels.values())))
    for axes, (label, rows) in zip(grid, panels.items(), strict=True):
        for place, (delta, low, high, significant) in enumerate(rows.values()):
            colour = GREY if not significant else BLUE if delta > 0 else RED
            axes.plot([low, delta, high], [place] * 3, marker="o", markevery=[1], color=colour)
        axes.axvline(0, color="black", linewidth=0.6)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))
    return figure


def heat(panels: Mapping[str, Mapping[tuple[str, str], float]], colours: str = "Blues") -> Figure:
    """Values by row and column. The panels share their rows, columns and scale."""
    cells = [key for values in panels.values() for key in values]
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    everything = [value for values in panels.values() for value in values.values()]
    low, high = min(everything), max(everything)
    crowded = len(columns) * len(panels) > 7
    figure, grid = _figure(len(panels), 0.9 + 0.8 * crowded + 0.25 * len(rows))
    for axes, (label, values) in zip(grid, panels.items(), strict=True):
        matrix = np.array([[values.get((r, c), np.nan) for c in columns] for r in rows])
        axes.pcolormesh(
            matrix, cmap=colours, vmin=low, vmax=high + (high - low) / 2, edgecolor="white"
        )
        for (row, column), value in np.ndenumerate(matrix):
            text = (
                ""
                if np.isnan(value)
                else f"{value:.{0 if len(columns) * len(panels) > 24 else 1}f}"
            )
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=8)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if crowded else {}
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns, **slant)
        axes.set_yticks(np.arange(len(rows)) + 0.5, rows if axes is grid[0] else [""] * len(rows))
        axes.set(title=label, ylim=(len(rows), 0))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure
