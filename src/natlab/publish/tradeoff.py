"""Quality against speed, and the systems that no other beats in both."""

from collections.abc import Mapping

from natlab.publish.page import LABELS, Blocks, Plot
from natlab.publish.plots import Plotter
from natlab.publish.results import Results
from natlab.publish.table import values_of

type Point = tuple[float, float]  # speed and quality
TITLE = "Quality against speed"


def front(points: Mapping[str, Point], lower_is_better: bool = False) -> list[str]:
    """From the slowest. A point is off it if another is as good in both, and better in one."""
    ranks = {name: (x, -y if lower_is_better else y) for name, (x, y) in points.items()}
    found: list[str] = []
    for name in sorted(ranks, key=ranks.__getitem__, reverse=True):
        if not found or ranks[name][1] > ranks[found[-1]][1] or ranks[name] == ranks[found[-1]]:
            found.append(name)
    return found[::-1]


def timed(results: Results, test: str, metric: str, batched: bool) -> dict[str, Point]:
    """Each system was timed at its own moment, and only its speed-up allows for that."""
    quality = values_of(results, test, metric)
    return {
        row["system"]: (
            (row["throughput_speedup"] or row["sentences_per_second"])
            if batched
            else (row["speedup"] or 1000 / row["latency_ms"]),
            quality[row["system"]],
        )
        for row in results.table("speed", test=test)
        if row["system"] in quality
    }


def tradeoffs(results: Results, plotter: Plotter, test: str) -> Blocks:
    note = "The dashed line is the front: no other system is both faster and better than one on it."
    for row in results.table("speed", test=test)[:1]:
        over = f"Speed-up over {results.study['baseline']}"
        axis = over if row["speedup"] else "Sentences a second"
        for index, metric in enumerate(results.metrics(test)):
            title = f"{LABELS[metric]} against speed" if index else TITLE
            for batched in (False, True):
                if points := timed(results, test, metric, batched):
                    way = f"in batches of up to {row['batch_size']}" if batched else "one at a time"
                    best = front(points, results.lower_is_better(metric))
                    y = f"{LABELS[metric]} on {test}"
                    figure = plotter.labelled(points, f"{axis}, {way}", y, best)
                    name = title + " in batches" * batched
                    yield Plot(name, figure, index > 0, note * (not batched))
