"""The report's sections on how the systems were trained and tuned."""

from collections.abc import Mapping
from typing import Any

from natlab.engine.journal import Event, last_route, select
from natlab.publish.page import Blocks, Cell, Plot, Table, linked, listing, to_card
from natlab.publish.plots import Lines, Plotter
from natlab.publish.results import Results
from natlab.publish.settings import shown

type Journals = Mapping[str, list[Event]]
QUICK = "Validation BLEU"
ABOUT = "Validation uses a quick search, so its BLEU may be below that of the system's own search."


def unit_of(seconds: float) -> tuple[str, int]:
    if seconds >= 7200:
        return "hours", 3600
    return ("minutes", 60) if seconds >= 120 else ("seconds", 1)


def duration(seconds: float) -> str:
    unit, size = unit_of(seconds)
    return f"{seconds / size:,.1f} {unit}"


def _curves(journals: Journals, kind: str, x: str, y: str) -> Lines:
    found = {name: select(events, kind) for name, events in journals.items()}
    whole = {name: some for name, some in found.items() if some and all(x in e for e in some)}
    return {name: [(event[x], event[y]) for event in events] for name, events in whole.items()}


def _on_one_cpu(events: list[Event]) -> bool:
    """Throughout. Of several processes, as in "2 x cpu", only the first records its time."""
    devices = [event["device"] for event in events if "device" in event]
    return bool(devices) and all(device.startswith("cpu") for device in devices)


def validation_plots(journals: Journals, plotter: Plotter) -> Blocks:
    by_update = _curves(journals, "validation", "update", "bleu")
    if by_time := _curves(journals, "validation", "seconds", "bleu"):
        # By the wall clock, trainings that shared a core would look slower than they are.
        if on_cpu := all(_on_one_cpu(journals[name]) for name in by_time):
            by_time = _curves(journals, "validation", "cpu_seconds", "bleu")
        unit, size = unit_of(max(points[-1][0] for points in by_time.values()))
        lines = {name: [(x / size, y) for x, y in points] for name, points in by_time.items()}
        note = "The time leaves out validation, and the training of a system's teacher and parents."
        if untimed := [name for name in by_update if name not in by_time]:
            note += f" No time was recorded for {linked(*listing(untimed)).text}."
        figure = plotter.lines(lines, f"Training time, {'CPU ' * on_cpu}{unit}", QUICK)
        yield Plot(f"{QUICK} against training time", figure, note=note)
    if by_update:
        yield Plot(QUICK, plotter.lines(by_update, "Update", QUICK))


def first_seeds(results: Results) -> Journals:
    return {name: events for name, events in results.journals.items() if name in results.listed}


def training(results: Results, plotter: Plotter) -> Blocks:
    yield from validation_plots(first_seeds(results), plotter)
    if lines := _curves(first_seeds(results), "loss", "update", "loss"):
        figure = plotter.multiples(lines, "Loss, from the first update to the last")
        note = "Each curve has its own scale, since different methods' losses do not compare."
        yield Plot("Training loss", figure, note=note)
    rows = []
    for system, events in results.journals.items():
        if losses := select(events, "loss"):
            options, skips = events[0]["settings"]["training"], select(events, "skipped")
            speed = sorted(event["tokens_per_second"] for event in losses)[len(losses) // 2]
            rows.append([
                system, events[0]["parameters"], events[-1]["update"],
                options["batch_tokens"] * options["accumulate"], round(speed),
                sum(e["too_long"] for e in skips), sum(e["unaligned"] for e in skips),
                losses[-1]["overflows"], f"{events[0]['device']}, {events[0]['precision']}",
                last_route(events) or "",
            ])  # fmt: skip
    header = ["System", "Weights trained", "Updates", "Tokens an update", "Tokens a second"]
    header += ["Pairs too long", "Pairs not aligned", "Overflows", "Device", "Route"]
    if rows:
        yield Table("Training runs", header, rows, folded=True)


def trials_anchor(system: str) -> str:
    return f"trials-of-{to_card(system).to}"


def _trial_row(trial: dict[str, Any], keys: list[str]) -> list[Any]:
    values = [shown(trial["values"].get(key)) for key in keys]
    if trial["diverged"]:
        return [*values, None, f"diverged: {trial['diverged']}"]
    return [
        *values,
        Cell(f"{trial['bleu']:.2f}", True, trial["winner"]),
        "chosen" * trial["winner"],
    ]


def tuning(results: Results) -> Blocks:
    for system in results.systems:
        if trials := results.trials(system):
            keys = list(dict.fromkeys(key for trial in trials for key in trial["values"]))
            rows = [_trial_row(trial, keys) for trial in trials]
            header, whose = [*keys, "Validation BLEU", "Outcome"], [system] * len(rows)
            title, anchor = f"Trials of {system}", trials_anchor(system)
            yield Table(
                title,
                header,
                rows,
                folded=len(rows) > 12 or system not in results.listed,
                systems=whose,
                anchor=anchor,
            )
