"""The kinds of plot that the report uses. Names stand by their marks, so there are no legends."""

import colorsys
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from natlab.publish import labels
from natlab.publish.canvas import (
    BLUE,
    GREY,
    INK,
    LINE,
    RED,
    WIDTH,
    Canvas,
    room_for,
    short,
    width_of,
)

type Points = Sequence[tuple[Any, float]]
type Lines = Mapping[str, Points]
OF_SYSTEM = "system:"  # starts the id of all that is drawn for one, so that the page can find it
MARKERS, DASHES = "os^Dv", ["-", "--", ":", "-."]
ROW = 9.5  # points
FEW_LINES = 6  # more would merge where they run close together
MOST_ROWS = 45  # that a page holds
MOST_NAMED = 60  # points in one plot


def colour(number: int) -> str:
    """Hues a golden angle apart, each as light as reads well on white and on black."""
    turn, levels = (0.6 + number * 0.381966) % 1, np.linspace(0, 1, 33)
    hue = float(np.interp(turn, [0, 0.26, 0.34, 0.44, 1], [0, 0.15, 0.33, 0.48, 1]))  # fewer greens
    saturation, luminance = [(0.8, 0.17), (0.5, 0.23), (0.95, 0.13)][number // 5 % 3]
    shades = np.array([colorsys.hls_to_rgb(hue, level, saturation) for level in levels])
    level = np.interp(luminance, shades**2.2 @ [0.2126, 0.7152, 0.0722], levels)
    return to_hex(colorsys.hls_to_rgb(hue, float(level), saturation))


class Look(NamedTuple):
    system: str = ""
    colour: str = INK
    marker: str = "o"
    dashes: str = "-"

    @property
    def tag(self) -> dict[str, Any]:
        return {"gid": OF_SYSTEM + self.system} if self.system else {}

    @property
    def style(self) -> dict[str, Any]:
        return {"color": self.colour, **self.tag}


class Plotter:
    """Keeps each system's look the same from plot to plot."""

    def __init__(self, names: Sequence[str], systems: bool = True) -> None:
        self.looks = {
            name: Look(name * systems, colour(n), MARKERS[n // 6 % len(MARKERS)])
            for n, name in enumerate(names)
        }

    def alias(self, label: str, system: str, variant: int = 0) -> str:
        """Let another name stand for a system, with its own kind of line."""
        self.looks[label] = self.look(system)._replace(dashes=DASHES[variant % len(DASHES)])
        return label

    def look(self, name: str) -> Look:
        return self.looks.get(name, Look())

    def lines(self, lines: Lines, x: str, y: str, counts: bool = False) -> Figure:
        """With `counts`, the scale is logarithmic above 1."""
        canvas, right = Canvas(max(150, LINE * len(lines) + 40), x), room_for(lines) + 8
        xs = [point[0] for points in lines.values() for point in points]
        named = isinstance(xs[0], str)
        axes = canvas.axes(32, right, y, below=room_for(xs) + 2 if named else 12)
        for name, points in lines.items():
            look = self.look(name)
            marks: dict[str, Any] = {
                "marker": look.marker,
                "markevery": 1 if len(points) < 12 else [-1],
            }
            axes.plot(*zip(*points, strict=True), ls=look.dashes, ms=2.4, **marks, **look.style)
        if named:
            axes.tick_params("x", labelsize=6, labelrotation=90)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=max(xs) > 4))
            axes.xaxis.set_major_formatter(_number)
        if counts:
            axes.set_yscale("symlog", linthresh=1)
            axes.yaxis.set_minor_locator(NullLocator())
            axes.set_ylim(bottom=-0.1)
        axes.yaxis.set_major_formatter(_number)
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        axes.grid()
        # Lines that end together are named in the order in which they mostly run.
        drawn = sorted(
            zip(lines, axes.lines, strict=True), key=lambda p: fmean(y for _, y in lines[p[0]])
        )
        ends = [axes.transData.transform(np.asarray(line.get_xydata())[-1]) for _, line in drawn]
        heights = labels.stacked([y for _, y in ends], canvas.floor + 16, canvas.top - 2)
        for (name, _), end, height in zip(drawn, ends, heights, strict=True):
            edge, style = WIDTH - right, self.look(name).style
            canvas.draw([end, (edge, end[1]), (edge + 9, height)], lw=0.35, ls=":", **style)
            canvas.write(edge + 10, height, short(name), **style)
        return canvas.figure

    def compared(self, lines: Lines, x: str, y: str, counts: bool = False) -> Figure:
        """A few systems as lines, and many as a grid."""
        if len(lines) <= FEW_LINES:
            return self.lines(lines, x, y, counts)
        values = {(name, str(at)): v for name, points in lines.items() for at, v in points}
        label = f"{y}, by {x[:1].lower()}{x[1:]}"
        return self.heat(values, label, bad=counts, digits=0 if counts else 1)

    def multiples(self, lines: Lines, label: str) -> Figure:
        """A row for each curve, with its first and last value, where scales do not compare."""
        canvas, left = Canvas(16 * len(lines), label), room_for(lines)
        for row, (name, points) in enumerate(lines.items()):
            middle, look, curve = canvas.top - 16 * row - 8, self.look(name), np.array(points)
            unit = (curve - curve.min(0)) / np.maximum(np.ptp(curve, axis=0), 1e-12)
            canvas.draw((left + 26, middle - 7) + unit * (WIDTH - left - 56, 14), **look.style)
            canvas.write(left - 4, middle, short(name), ha="right", **look.style)
            canvas.write(left + 24, middle, _rounded(curve[0, 1]), ha="right", **look.tag)
            canvas.write(WIDTH - 27, middle, _rounded(curve[-1, 1]), **look.tag)
        return canvas.figure

    def labelled(
        self, points: Mapping[str, tuple[float, float]], x: str, y: str, joined: Sequence[str]
    ) -> Figure:
        """Named points, with speed on a logarithmic x axis. A line runs through `joined`."""
        names = list(dict.fromkeys([*joined, *points]))
        canvas = Canvas(min(max(160, 100 + 7 * len(names)), 400), x)
        axes = canvas.axes(32, 4, y)
        axes.plot(*zip(*map(points.__getitem__, joined), strict=True), color=GREY, ls="--", lw=0.7)
        for name in names:
            axes.plot(*points[name], marker=self.look(name).marker, ms=4, **self.look(name).style)
        speeds = [speed for speed, _ in points.values()]
        spread = max(speeds) / min(speeds)
        room = 1.2 * spread**0.1
        axes.set(xscale="log", xlim=(min(speeds) / room, max(speeds) * room**2))
        axes.margins(y=0.1)
        axes.set_ylim(axes.get_ylim())
        steps = (1, 1.5, 2, 3, 5, 7) if spread < 3 else (1, 2, 5) if spread < 50 else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=steps))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(_number)
        axes.grid()
        spots = axes.transData.transform([points[name] for name in names])
        widths = [width_of(short(name)) for name in names[:MOST_NAMED]]
        places = labels.beside(spots, widths, np.array(axes.bbox.extents), spots[: len(joined)])
        for name, spot, (box, end) in zip(names, spots, places, strict=False):
            canvas.draw([spot, end], lw=0.4, **self.look(name).style)
            centre = (box[:2] + box[2:]) / 2
            canvas.write(centre[0], centre[1], short(name), ha="center", **self.look(name).style)
        return canvas.figure

    def _rows(self, names: Sequence[str], x: str) -> tuple[Canvas, Any]:
        canvas, left = Canvas(ROW * len(names) + 12, x), room_for(names)
        axes = canvas.axes(left, 10)
        axes.set(yticks=[], ylim=(len(names) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(_number)
        for row, name in enumerate(names):
            height = canvas.top - ROW * (row + 0.5)
            canvas.write(left - 3, height, short(name), ha="right", **self.look(name).tag)
        return canvas, axes

    def bars(self, values: Mapping[str, float], x: str, digits: int = 1) -> Figure:
        canvas, axes = self._rows(list(values), x)
        for row, (name, value) in enumerate(values.items()):
            look = self.look(name)
            axes.barh(row, value, 0.7, **(look.style if look.system else {"color": GREY}))
            axes.text(value, row, f"\xa0{value:,.{digits}f}", va="center", size=6, **look.tag)
        low, high = min(0, *values.values()), max(0, *values.values())
        axes.set_xlim(low, high + 0.25 * (high - low) or 1)
        return canvas.figure

    def intervals(self, rows: Mapping[str, tuple[float, float, float, int]], x: str) -> Figure:
        """Each row is a difference, its two ends, and 1 or -1 if significantly better or worse."""
        canvas, axes = self._rows(list(rows), x)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
        axes.axvline(0, color=INK, linewidth=0.6)
        for row, (name, (delta, low, high, verdict)) in enumerate(rows.items()):
            style = self.look(name).tag | {"color": [GREY, BLUE, RED][verdict]}
            axes.plot([low, delta, high], [row] * 3, marker="o^v"[verdict], markevery=[1], **style)
        return canvas.figure

    def heat(
        self,
        values: Mapping[tuple[str, str], float],
        label: str,
        bad: bool = False,
        digits: int = 1,
    ) -> Figure:
        """Values by row and column. Columns that do not fit continue below."""
        rows, columns = (list(dict.fromkeys(names)) for names in zip(*values, strict=True))
        texts = {key: f"{value:.{digits}f}" for key, value in values.items()}
        low, high, left = min(values.values()), max(values.values()), room_for(rows)
        fit = max(int((WIDTH - left) // (width_of(max(texts.values(), key=len)) + 3)), 1)
        bands = np.array_split(columns, -(-len(columns) // fit))
        if digits and len(bands) > 1 and len(bands) * len(rows) > MOST_ROWS:
            return self.heat(values, label, bad, digits=0)
        step = min((WIDTH - left - 2) / len(bands[0]), 60)
        upright = room_for(columns) > step + 5
        head = room_for(columns) if upright else LINE + 4
        canvas = Canvas(len(bands) * (head + ROW * len(rows)), label)
        canvas.centre_label(left, left + step * len(bands[0]))
        turn = {"rotation": 90 * upright, "ha": "center", "va": "bottom"}
        for number, band in enumerate(bands):
            top = canvas.top - head - number * (head + ROW * len(rows))
            for at, column in enumerate(band):
                canvas.write(left + step * (at + 0.5), top + 2, short(column), **turn)
            for place, row in enumerate(rows):
                y, tag = top - ROW * (place + 0.5), self.look(row).tag
                canvas.write(left - 3, y, short(row), ha="right", **tag)
                for at, column in ((at, c) for at, c in enumerate(band) if (row, c) in values):
                    x, share = left + step * at, (values[row, column] - low) / (high - low or 1)
                    shade = {"color": RED if bad else BLUE, "alpha": 0.05 + 0.6 * share}
                    canvas.fill(x, y - ROW / 2, step - 0.6, ROW - 0.6, **shade, **tag)
                    canvas.write(x + step / 2, y, texts[row, column], ha="center", **tag)
        return canvas.figure


def _rounded(value: float) -> str:
    return f"{value:.{2 if abs(value) < 100 else 0}f}"


def _number(value: float, _: Any = None) -> str:
    return EngFormatter(sep="")(value) if abs(value) >= 1e4 else f"{round(value, 9):g}"
