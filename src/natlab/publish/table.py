"""The score table of a test set, and the summary that a run ends with."""

from itertools import groupby

from natlab.evaluation import seeds
from natlab.evaluation.health import WORDING
from natlab.evaluation.significance import LEVEL
from natlab.publish.page import BETTER, LABELS, NOISE, WORSE, Cell, Table, cell
from natlab.publish.results import Results
from natlab.tables import Row

NOISY_NOTE = (
    "? too noisy to quote: its interval is over 10% to a side. Time it again with -R speed."
)


def _column(results: Results, test: str, metric: str, systems: list[str]) -> list[Cell]:
    baseline, sign = results.study["baseline"], -1 if results.lower_is_better(metric) else 1
    values = {system: results.means.get((system, test, metric)) for system in systems}
    spreads = {
        r["system"]: f" ± {r['sd']:.2f}" for r in results.table("seeds", test=test, metric=metric)
    }
    best = max((sign * value for value in values.values() if value is not None), default=None)
    tested = results.table("significance", baseline=baseline, test=test, metric=metric)
    marks, hints = {}, {}
    for row in tested:
        marks[row["system"]] = (BETTER if sign * row["delta"] > 0 else WORSE) * (row["p"] < LEVEL)
        interval = "" if row["low"] is None else f" ({row['low']:+.2f} to {row['high']:+.2f})"
        hints[row["system"]] = (
            f"{row['delta']:+.2f}{interval} against {baseline}, p = {row['p']:.3f}"
        )
    for row in results.table("seed_gaps", baseline=baseline, test=test, metric=metric):
        # A mark must hold for the sentences drawn and for the seeds drawn.
        if row["p"] >= seeds.LEVEL:
            marks[row["system"]] = NOISE
        elif marks.get(row["system"]) != (BETTER if sign * row["delta"] > 0 else WORSE):
            marks[row["system"]] = ""
    marks[baseline] = "†" * (set(marks.values()) == {WORSE})
    return [
        cell(None)
        if v is None
        else Cell(
            f"{v:.2f}{spreads.get(s, '')}",
            True,
            sign * v == best,
            marks.get(s, ""),
            hints.get(s, ""),
        )
        for s, v in values.items()
    ]


def speedup_cell(row: Row, name: str, interval: bool = False) -> Cell:
    """`name` is a column of speed.tsv. A table from before the intervals has only the value."""
    if not (value := row.get(name)):
        return cell(None)
    low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
    bounds = f"{low:.2f} to {high:.2f}" if low != high else ""
    text = f"{value:.2f}" + f" ({bounds})" * bool(bounds) if interval else f"{value:.1f}\u00d7"
    return Cell(text, True, mark="?" * (name in row.get("noisy", "").split()), hint=bounds)


def score_table(results: Results, test: str, running: bool = False) -> Table:
    # Until the seeds are gathered, each shows as a system of its own.
    shown = results.listed if results.table("seeds") else results.systems
    systems = [name for name in shown if test in results.systems[name]["tests"]]
    metrics, baseline = results.metrics(test), results.study["baseline"]
    columns = {"System": list(map(cell, systems))}
    columns["Training data"] = [cell(results.training_data(system)) for system in systems]
    columns |= {LABELS[metric]: _column(results, test, metric, systems) for metric in metrics}
    if speeds := {row["system"]: row for row in results.table("speed", test=test)}:
        columns["Speed-up"] = [speedup_cell(speeds.get(name, {}), "speedup") for name in systems]
    if any(found := [spoilers(results, system, test) for system in systems]):
        columns["Findings"] = list(map(cell, found))
    if any(statuses := [results.status(system, running) for system in systems]):
        columns["Status"] = list(map(cell, statuses))

    notes = [
        f"{BETTER} better or {WORSE} worse than {baseline} with p < {LEVEL} by paired "
        f"randomisation; † {baseline} leads every other system so."
    ]
    if results.table("seeds"):
        notes.append(
            f"Mean ± standard deviation over {len(results.study['seeds'])} seeds. {NOISE} the gap "
            f"to {baseline} is within seed noise (Welch's t-test, p > {seeds.LEVEL})."
        )
    notes += [NOISY_NOTE] * any(c.mark for c in columns.get("Speed-up", []))
    for metric in metrics:
        rows = (row for row in results.score_rows if row[1:3] == (test, metric))
        notes += [f"{LABELS[metric]}: {text}" for text in dict.fromkeys(row[4] for row in rows)]
    title = f"Scores on {test}" + " (synthetic data)" * results.study["synthetic"]
    return Table(title, list(columns), list(map(list, zip(*columns.values(), strict=True))), notes)


def faults(results: Results) -> list[Row]:
    """The rows of health.tsv that found something, by kind and the worst first."""
    rows = [row for row in results.table("health") if row["count"]]
    return sorted(rows, key=lambda row: (list(WORDING).index(row["check"]), -row["count"]))


def alarming(results: Results) -> list[Row]:
    """Two searches of one model may well agree, but someone's file should not equal another."""
    return [
        row
        for row in faults(results)
        if row["check"] != "identical" or results.systems[row["system"]]["outputs"]
    ]


def spoilers(results: Results, system: str, test: str) -> str:
    """The findings that cast doubt on a score, in a few words."""
    rows = (row for row in alarming(results) if (row["system"], row["test"]) == (system, test))
    return ", ".join(
        WORDING[row["check"]] + f" ({row['count']:,.0f})" * (row["count"] < row["lines"])
        for row in rows
    )


def finding(row: Row) -> str:
    share = f"{row['count']:,.0f} of {row['lines']:,.0f} lines"
    return f"{WORDING[row['check']]} ({share}), {row['detail']}"


def summary(results: Results) -> str:
    parts = [score_table(results, test).text() for test in results.main_tests]
    if found := faults(results):
        lines = [f"Output health (all in {results.layout.table('health')})"]
        for _, rows in groupby(found, key=lambda row: row["check"]):
            worst, *others = rows
            more = f" (and {len(others)} more files)" if others else ""
            lines.append(f"  {worst['system']} on {worst['test']}: {finding(worst)}{more}")
        parts.append("\n".join(lines))
    return "\n\n".join(parts)
