"""The report's sections on what BLEU hides."""

from collections.abc import Iterator

from natlab.publish import plots
from natlab.publish.overview import Blocks
from natlab.publish.page import LABELS, Cell, Plot, Section, Table
from natlab.publish.results import Results
from natlab.publish.table import NOISY_NOTE, speedup_cell, spoilers

HUMAN = "(reference)"


def _repetition(results: Results, plotter: plots.Plotter) -> Blocks:
    for index, test in enumerate(results.study["tests"]):
        values: dict[str, dict[str, float]] = {}
        for row in results.table("repetition", test=test):
            values.setdefault(row["system"], {})[row["metric"]] = row["value"]
            if row["reference"] is not None:
                values.setdefault(HUMAN, {})[row["metric"]] = row["reference"]
        if not values:
            continue
        values = dict(sorted(values.items(), key=lambda item: item[0] != HUMAN))
        adjacent = {name: found.pop("repeat_adjacent") for name, found in values.items()}
        grams = {name: list(enumerate(found.values(), 2)) for name, found in values.items()}
        if test in results.main_tests or not index:
            label = "Lines with two equal neighbouring tokens, %"
            yield Plot(f"Adjacent repeats on {test}", plotter.bars({label: adjacent}), index > 0)
            figure = plotter.lines({"n": grams}, "Repeated n-grams", counts=True)
            yield Plot(f"Repeated n-grams on {test}", figure, index > 0)
        header = [
            "System",
            LABELS["repeat_adjacent"],
            *(f"{n}-grams" for n, _ in next(iter(grams.values()))),
        ]
        rows = [
            [name, adjacent[name], *(int(count) for _, count in grams[name])] for name in values
        ]
        yield Table(f"Repetition on {test}", header, rows, folded=True)


def _lengths(results: Results, plotter: plots.Plotter) -> Blocks:
    first = True
    for test in results.main_tests:
        for metric in results.metrics(test):
            panels: dict[str, dict[str, list[tuple[str, float]]]] = {}
            for by in ("source", "reference"):
                rows = results.table("lengths", test=test, metric=metric, by=by)
                sizes = {row["words"]: row["sentences"] for row in rows}
                for row in (row for row in rows if row["value"] is not None):
                    bucket = f"{row['words'].replace(' to ', '-')}\n({sizes[row['words']]:,.0f})"
                    lines = panels.setdefault(f"Words in the {by} (sentences)", {})
                    lines.setdefault(row["system"], []).append((bucket, row["value"]))
            if panels:
                figure = plotter.lines(panels, LABELS[metric])
                yield Plot(f"{LABELS[metric]} by length on {test}", figure, folded=not first)
                first = False


def _grids(
    results: Results,
    plotter: plots.Plotter,
    table: str,
    column: str,
    value: str,
    title: str,
    **wanted: str,
) -> Blocks:
    """Systems against one column, as a heat map and a table, for each metric that has scores."""
    metrics = [
        m for m in [*results.study["metrics"], "repeat_adjacent"] if results.table(table, metric=m)
    ]
    for index, metric in enumerate(metrics):
        rows = [r for r in results.table(table, metric=metric, **wanted) if r[value] is not None]
        values = {(row["system"], row[column]): row[value] for row in rows}
        if not values:
            continue
        name = title.format(metric=LABELS[metric], **wanted)
        colours = "Oranges" if table == "noise" or metric == "repeat_adjacent" else "Blues"
        if not index:
            yield Plot(name, plotter.heat({"": values}, colours))
        systems, columns = (list(dict.fromkeys(names)) for names in zip(*values, strict=True))
        shown: dict[tuple[str, str], float | Cell] = dict(values)
        for row in (row for row in rows if row.get("relative_drop") is not None):
            text = f"{row[value]:.2f} ({row['relative_drop']:.1f}%)"
            shown[row["system"], row[column]] = Cell(text, number=True)
        body = [[system, *(shown.get((system, c)) for c in columns)] for system in systems]
        # A loss to noise rests on the clean test set and on the noisy one.
        clean = wanted.get("test")
        tests = [clean, *(f"{clean}+{kind}" for kind in columns)] if clean else columns
        found = [
            "; ".join(f"{t}: {text}" for t in tests if (text := spoilers(results, system, t)))
            for system in systems
        ]
        body = [[*row, text] for row, text in zip(body, found, strict=True)] if any(found) else body
        header = ["System", *columns, *["Findings"] * any(found)]
        yield Table(name, header, body, folded=not any(found) or index > 0)


def _noise(results: Results, plotter: plots.Plotter) -> Blocks:
    for test in dict.fromkeys(row["test"] for row in results.table("noise")):
        yield from _grids(
            results, plotter, "noise", "noise", "drop", "Loss in {metric} on {test}", test=test
        )


def _compounds(results: Results, plotter: plots.Plotter) -> Blocks:
    for test in results.study["tests"]:
        panels = {
            f"{LABELS[metric]}, %": {
                s: v
                for (s, *key), v in results.scores.items()
                if key == [test, metric] and s in results.listed
            }
            for metric in results.metrics(test)
            if metric.startswith("cter_")
        }
        if panels:
            yield Plot(f"Compound errors on {test}", plotter.bars(panels))


def _mqm(results: Results, plotter: plots.Plotter) -> Blocks:
    rows = sorted(results.table("mqm"), key=lambda row: row["category"])
    systems = list(dict.fromkeys(row["system"] for row in results.table("mqm")))
    grid = {(row["category"], system): 0.0 for row in rows for system in systems}
    panels, weighted = {"Major": dict(grid), "Minor": dict(grid)}, dict(grid)
    for row in rows:
        panels[row["severity"].title()][row["category"], row["system"]] += row["count"]
        weighted[row["category"], row["system"]] += row["weighted"]
    if rows:
        yield Plot("Errors by category, unweighted", plotter.heat(panels, "Oranges"))
        categories = dict.fromkeys(category for category, _ in grid)
        body = [[category, *(weighted[category, s] for s in systems)] for category in categories]
        body.append(["Total", *(sum(weighted[c, s] for c in categories) for s in systems)])
        yield Table("Weighted errors by category", ["Category", *systems], body)


def _speed(results: Results) -> Blocks:
    rows = [row for row in results.table("speed") if row["system"] in results.systems]
    rows = [row for row in rows if row["test"] == results.study["speed"]["test"]]
    method = "{sentences} sentences of {test}, at least {runs} runs after warm-up, batches of "
    method += "at most {batch_size}, {device}, {precision}."
    notes = list(dict.fromkeys(method.format(**row) for row in rows))
    for route in dict.fromkeys(row["route"] for row in rows if row.get("route")):
        notes.append(f"{route}: {', '.join(r['system'] for r in rows if r['route'] == route)}.")
    notes += [NOISY_NOTE] * any(row.get("noisy") for row in rows)
    for title, prefix, label, mean, deviation, digits in [
        ("Speed", "", "Latency, ms", "latency_ms", "latency_sd", 2),
        (
            "Speed in batches",
            "throughput_",
            "Sentences a second",
            "sentences_per_second",
            "throughput_sd",
            0,
        ),
    ]:
        body = [
            [
                row["system"],
                Cell(f"{row[mean]:,.{digits}f} ± {row[deviation]:,.{digits}f}", number=True),
                speedup_cell(row, f"{prefix}speedup", interval=True),
                row.get(f"{prefix}rival", ""),
                speedup_cell(row, f"{prefix}fair_speedup", interval=True),
            ]
            for row in rows
        ]
        header = [
            "System",
            label,
            f"Over {results.study['baseline']}",
            "Fastest AT as good",
            "Over that AT",
        ]
        if rows:
            yield Table(title, header, body, notes)


def _sweeps(results: Results, plotter: plots.Plotter) -> Blocks:
    for name, sweep in results.study["sweeps"].items():
        metrics = [
            m for m in results.study["metrics"] if results.table("sweeps", sweep=name, metric=m)
        ]
        if not metrics:
            continue
        rows, title = (
            results.table("sweeps", sweep=name, metric=metrics[0]),
            f"{sweep['system']}: {name}",
        )
        label = f"{LABELS[metrics[0]]} on {sweep['test']}"
        if all(row["latency_ms"] for row in rows):
            relative = all(row["speedup"] for row in rows)
            x = f"Speed-up over {results.study['baseline']}" if relative else "Sentences a second"
            points = {
                r["setting"]: (r["speedup"] if relative else 1000 / r["latency_ms"], r["value"])
                for r in rows
            }
            yield Plot(title, plotter.labelled({f"{x}, one at a time": points}, label, joined=True))
        else:
            yield Plot(title, plotter.bars({label: {row["setting"]: row["value"] for row in rows}}))
        values = {
            (r["setting"], r["metric"]): r["value"] for r in results.table("sweeps", sweep=name)
        }
        body = [
            [
                r["setting"],
                *(values.get((r["setting"], m)) for m in metrics),
                r["latency_ms"],
                r["speedup"],
            ]
            for r in rows
        ]
        header = ["Setting", *map(LABELS.__getitem__, metrics), "Latency, ms", "Speed-up"]
        yield Table(title, header, body, folded=True)


def analyses(results: Results, plotter: plots.Plotter) -> Iterator[Section]:
    for title, about, blocks in [
        (
            "Repetition",
            "An n-gram counts once in each line that has it twice.",
            _repetition(results, plotter),
        ),
        ("Length", "A bucket with few sentences says little.", _lengths(results, plotter)),
        (
            "Domains",
            "The mean is unweighted.",
            _grids(results, plotter, "domains", "domain", "value", "{metric} by domain"),
        ),
        (
            "Noise",
            "How much worse than on clean sources. All systems see the same noise.",
            _noise(results, plotter),
        ),
        (
            "Compounds",
            "CoGnition's novel compounds; lower is better.",
            _compounds(results, plotter),
        ),
        (
            "MQM",
            "Annotators' errors, averaged over annotators; lower is better.",
            _mqm(results, plotter),
        ),
        (
            "Speed",
            "From source ids to target ids, one sentence at a time and in batches. Times are "
            "mean ± standard deviation, and each speed-up has its 95% interval in brackets. The "
            "last columns compare with the fastest autoregressive system that scores no worse.",
            _speed(results),
        ),
        ("Sweeps", "", _sweeps(results, plotter)),
    ]:
        yield Section(title, about, list(blocks))
