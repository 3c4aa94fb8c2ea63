"""The score table of a test set."""

from collections.abc import Iterable
from itertools import chain

from natlab.evaluation import seeds
from natlab.evaluation.significance import LEVEL
from natlab.publish.faults import spoilers
from natlab.publish.page import (
    BETTER,
    LABELS,
    NOISE,
    WORSE,
    Cell,
    Link,
    Table,
    cell,
    linked,
    listing,
    to_card,
)
from natlab.publish.results import Results
from natlab.tables import Row

DAGGER = "†"
NOISY_NOTE = (
    "? means too noisy to quote: the interval is over 10% to a side. Time it again with -R speed."
)
KEY = {
    BETTER + WORSE: f"{BETTER} and {WORSE} mean significantly better and worse than the baseline "
    f"(p < {LEVEL}, by paired randomisation).",
    DAGGER: f"{DAGGER} means that the baseline is significantly better than every other system, "
    "leaving aside those known to be autoregressive.",
    NOISE: f"{NOISE} means that the gap to the baseline is within seed noise (Welch's t-test, "
    f"p > {seeds.LEVEL}).",
    "?": NOISY_NOTE,
}


def marks(results: Results, test: str, metric: str) -> dict[str, str]:
    """Of each system that was tested against the baseline. An empty one is no significant gap."""
    wanted = {"baseline": results.study["baseline"], "test": test, "metric": metric}

    def way(row: Row) -> str:
        return BETTER if (row["delta"] < 0) == results.lower_is_better(metric) else WORSE

    found = {
        r["system"]: way(r) * (r["p"] < LEVEL) for r in results.table("significance", **wanted)
    }
    for row in results.table("seed_gaps", **wanted):
        # A mark must hold for the sentences drawn and for the seeds drawn.
        if row["p"] >= seeds.LEVEL:
            found[row["system"]] = NOISE
        elif found.get(row["system"]) != way(row):
            found[row["system"]] = ""
    # While a seed is missing there is no mean, and the first seed alone must not earn a mark.
    shown = values_of(results, test, metric)
    return {s: mark for s, mark in found.items() if {s, wanted["baseline"]} <= shown.keys()}


def values_of(results: Results, test: str, metric: str) -> dict[str, float]:
    keys = ((system, test, metric) for system in results.listed)
    return {key[0]: results.means[key] for key in keys if key in results.means}


def uneven_mqm(results: Results, test: str) -> str:
    """A caution, if the systems have different numbers of annotated lines."""
    judged = values_of(results, test, "mqm")
    counts = {system: int(results.measures[system, test, "mqm"].present.sum()) for system in judged}
    each = ", ".join(f"{count:,} of {system}" for system, count in counts.items())
    return (
        f"The MQM sums on {test} do not compare, as they are over different numbers of lines: "
        f"{each}. Use mqm_per_segment in scores.tsv."
    ) * (len(set(counts.values())) > 1)


def best_of(results: Results, test: str, metric: str) -> list[str]:
    if metric == "mqm" and uneven_mqm(results, test):
        return []
    values = values_of(results, test, metric)
    best = (min if results.lower_is_better(metric) else max)(values.values(), default=None)
    return [system for system, value in values.items() if value == best]


def score_column(results: Results, test: str, metric: str, systems: list[str]) -> list[Cell]:
    baseline, best = results.study["baseline"], best_of(results, test, metric)
    spreads = {
        r["system"]: f" ± {r['sd']:.2f}" for r in results.table("seeds", test=test, metric=metric)
    }
    marked, hints = marks(results, test, metric), {}
    for row in results.table("significance", baseline=baseline, test=test, metric=metric):
        interval = "" if row["low"] is None else f" ({row['low']:+.2f} to {row['high']:+.2f})"
        hints[row["system"]] = (
            f"{row['delta']:+.2f}{interval} against {baseline}, p = {row['p']:.3f}"
        )
    others = values_of(results, test, metric).keys() - {baseline}
    parallel = {marked.get(s) for s in others if not results.systems[s]["autoregressive"]}
    marked[baseline] = DAGGER * (parallel == {WORSE})
    return [
        cell(None)
        if (value := results.means.get((s, test, metric))) is None
        else Cell(
            f"{value:.2f}{spreads.get(s, '')}", True, s in best, marked.get(s, ""), hints.get(s, "")
        )
        for s in systems
    ]


def key_to_marks(cells: Iterable[Cell]) -> list[str]:
    """A note for each kind of mark that these cells have."""
    used = {c.mark for c in cells}
    return [note for signs, note in KEY.items() if used.intersection(signs)]


def speedup_cell(row: Row, name: str, interval: bool = False) -> Cell:
    """`name` is a column of speed.tsv. The row of a system that was not timed is empty."""
    if not (value := row.get(name)):
        return cell(None)
    low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
    bounds = f"{low:.2f} to {high:.2f}" if low != high else ""
    text = f"{value:.2f}" + f" ({bounds})" * bool(bounds) if interval else f"{value:.1f}\u00d7"
    return Cell(text, True, mark="?" * (name in row.get("noisy", "").split()), hint=bounds)


def _status(results: Results, system: str, rows: list[str], running: bool) -> str:
    """Its own, or else that of its further seeds, where these have no rows."""
    twins = (s for s, e in results.systems.items() if e.get("repeats") == system and s not in rows)
    others = (f"{s}: {state}" for s in twins if (state := results.status(s, running)))
    return results.status(system, running) or "; ".join(others)


def score_table(results: Results, test: str, running: bool = False) -> Table:
    # Until the seeds are gathered, each shows as a system of its own.
    shown = results.listed if results.table("seeds") else results.systems
    systems = [name for name in shown if test in results.systems[name]["tests"]]
    metrics, baseline = results.metrics(test), results.study["baseline"]
    columns = {"System": [linked(to_card(s)) if s in results.listed else cell(s) for s in systems]}
    if not all(results.systems[system]["outputs"] for system in systems):
        columns["Training data"] = [cell(results.training_data(system)) for system in systems]
    columns |= {LABELS[metric]: score_column(results, test, metric, systems) for metric in metrics}
    first = f"The baseline is “{baseline}”. The best score of each column is bold."
    notes = [first] if metrics else []
    if lower := [LABELS[metric] for metric in metrics if results.lower_is_better(metric)]:
        notes.append(f"Lower is better in {linked(*listing(lower)).text}.")
    notes += filter(None, [uneven_mqm(results, test)])
    if results.table("seeds"):
        count = len(results.study["seeds"])
        notes.append(f"A score with ± is the mean and standard deviation over {count} seeds.")
    speeds = {row["system"]: row for row in results.table("speed", test=test) if row["speedup"]}
    if speeds:
        columns["Speed-up"] = [speedup_cell(speeds.get(name, {}), "speedup") for name in systems]
        notes.append(
            "Speed-up is the baseline's time divided by the system's, for one sentence at a time."
        )
    if any(found := [spoilers(results, system, test) for system in systems]):
        columns["Findings"] = [linked(Link(text, "output-health")) for text in found]
        notes.append("Findings put a score in doubt. In brackets is the number of lines concerned.")
    if any(statuses := [_status(results, system, systems, running) for system in systems]):
        columns["Status"] = list(map(cell, statuses))

    notes += key_to_marks(chain(*columns.values()))
    for metric in metrics:
        rows = (row for row in results.score_rows if row[1:3] == (test, metric))
        notes += [f"{LABELS[metric]}: {text}" for text in dict.fromkeys(row[4] for row in rows)]
    title = f"Scores on {test}" + " (synthetic data)" * results.study["synthetic"]
    return Table(title, list(columns), list(map(list, zip(*columns.values(), strict=True))), notes)
