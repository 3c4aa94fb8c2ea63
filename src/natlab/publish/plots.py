"""Plots, as SVG that the page holds."""

import io
from base64 import b64encode
from collections.abc import Mapping, Sequence
from itertools import cycle, product

import matplotlib
from matplotlib.figure import Figure

# Names come from users, and `$` in one is no formula.
matplotlib.rcParams.update(
    {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "natlab"}
)


def curves(lines: Mapping[str, Sequence[tuple[float, float]]], x: str, y: str) -> str:
    """A data URI."""
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": x, "ylabel": y})
    styles = cycle(product(["-", "--", ":"], matplotlib.color_sequences["tab10"]))
    drawn = []
    for points, (dashes, colour) in zip(lines.values(), styles, strict=False):
        drawn += axes.plot([p[0] for p in points], [p[1] for p in points], dashes, color=colour)
    figure.legend(drawn, list(lines), loc="outside right upper", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
