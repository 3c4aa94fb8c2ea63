"""The report's sections on what BLEU hides."""

from collections.abc import Iterator

from natlab.evaluation.mqm import NON_TRANSLATION
from natlab.evaluation.significance import FEWEST
from natlab.publish.faults import spoilers
from natlab.publish.page import LABELS, Blocks, Cell, Plot, Section, Table, linked, listing
from natlab.publish.plots import Plotter
from natlab.publish.results import Results
from natlab.publish.table import NOISY_NOTE, speedup_cell, values_of
from natlab.tables import Row

HUMAN = "(reference)"


def _repetition(results: Results, plotter: Plotter) -> Blocks:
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
            yield Plot(f"Adjacent repeats on {test}", plotter.bars(adjacent, label), index > 0)
            figure = plotter.compared(grams, "n", "Repeated n-grams", counts=True)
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


def _lengths(results: Results, plotter: Plotter) -> Blocks:
    scored = [(test, metric) for test in results.main_tests for metric in results.metrics(test)]
    for index, (test, metric) in enumerate(scored):
        for by in ("source", "reference"):
            rows = results.table("lengths", test=test, metric=metric, by=by)
            values = {(r["system"], r["words"]): r["value"] for r in rows if r["value"] is not None}
            if not values:
                continue
            sizes = dict.fromkeys((r["words"] for r in rows if r["sentences"]), 0)
            lines: dict[str, list[tuple[str, float]]] = {}
            for row in (row for row in rows if row["sentences"]):
                sizes[row["words"]] = max(sizes[row["words"]], int(row["sentences"]))
                if row["sentences"] >= FEWEST:
                    bucket = row["words"].replace(" to ", "-")
                    lines.setdefault(row["system"], []).append((bucket, row["value"]))
            title = f"{LABELS[metric]} by {by} length on {test}"
            if lines:
                figure = plotter.compared(lines, f"Words in the {by}", LABELS[metric])
                yield Plot(title, figure, folded=index > 0)
            systems = dict.fromkeys(system for system, _ in values)
            body = [[s, *(values.get((s, words)) for words in sizes)] for s in systems]
            header = ["System", *(f"{words} words" for words in sizes)]
            yield Table(title, header, [["(sentences)", *sizes.values()], *body], folded=True)


def _grid(
    results: Results, title: str, shown: dict[tuple[str, str], float | Cell], tests: list[str]
) -> Table:
    """Systems against columns, with the findings on the test sets that these rest on."""
    systems, columns = (list(dict.fromkeys(names)) for names in zip(*shown, strict=True))
    found = [
        "; ".join(f"{t}: {text}" for t in tests if (text := spoilers(results, system, t)))
        for system in systems
    ]
    body = [
        [system, *(shown.get((system, column)) for column in columns), *[text] * any(found)]
        for system, text in zip(systems, found, strict=True)
    ]
    return Table(
        title, ["System", *columns, *["Findings"] * any(found)], body, folded=not any(found)
    )


def _by_metric(results: Results, table: str, **wanted: str) -> list[tuple[str, list[Row]]]:
    metrics = [*results.study["metrics"], "repeat_adjacent"]
    return [(m, rows) for m in metrics if (rows := results.table(table, metric=m, **wanted))]


def _domains(results: Results, plotter: Plotter) -> Blocks:
    for index, (metric, rows) in enumerate(_by_metric(results, "domains")):
        values = {(row["system"], row["domain"]): row["value"] for row in rows}
        title, bad = f"{LABELS[metric]} by domain", results.lower_is_better(metric)
        yield Plot(title, plotter.heat(values, LABELS[metric], bad), index > 0)
        table = _grid(results, title, dict(values), results.study["domains"])
        table.folded |= index > 0
        yield table


def _noise(results: Results, plotter: Plotter) -> Blocks:
    note = "In brackets is the loss as a percentage of the score on clean sources."
    for test in dict.fromkeys(row["test"] for row in results.table("noise")):
        for index, (metric, rows) in enumerate(_by_metric(results, "noise", test=test)):
            title = f"Loss in {LABELS[metric]} on {test}"
            shown: dict[tuple[str, str], float | Cell] = {}
            shares = {}
            for row in rows:
                key, share = (row["system"], row["noise"]), row["relative_drop"]
                shown[key] = row["drop"]
                if share is not None:
                    shares[key] = share
                    shown[key] = Cell(f"{row['drop']:.2f} ({share:.1f}%)", number=True)
            if shares:
                label = f"Loss, as a percentage of the clean {LABELS[metric].removesuffix(', %')}"
                yield Plot(title, plotter.heat(shares, label, bad=True), index > 0)
            noisy = dict.fromkeys(f"{test}+{row['noise']}" for row in rows)
            table = _grid(results, title, shown, [test, *noisy])
            table.notes, table.folded = [note] * bool(shares), table.folded or index > 0
            yield table


def _about_noise(results: Results) -> str:
    about = "How much worse each system is on noisy sources than on clean ones."
    noisy = results.study["noisy"].keys()
    outside = [name for name, system in results.systems.items() if noisy & system["outputs"].keys()]
    if not outside:
        return f"{about} All systems see the same noise."
    return (
        f"{about} The outputs of {linked(*listing(outside)).text} were made elsewhere, and may "
        "come from other noise than natlab's."
    )


def _compounds(results: Results, plotter: Plotter) -> Blocks:
    for test in results.study["tests"]:
        for metric in (m for m in results.metrics(test) if m.startswith("cter_")):
            if values := values_of(results, test, metric):
                yield Plot(f"{LABELS[metric]} on {test}", plotter.bars(values, "Errors, %"))


def _mqm(results: Results, plotter: Plotter) -> Blocks:
    rows = sorted(results.table("mqm"), key=lambda row: row["category"])
    if not rows:
        return
    # One without any error has no row, and annotations may be of systems outside the study.
    judged = (system for system, _, metric in results.scores if metric == "mqm")
    systems = list(dict.fromkeys([*judged, *(row["system"] for row in rows)]))
    categories = list(dict.fromkeys(row["category"] for row in rows))

    def total(system: str, kind: str = "", column: str = "weighted", **wanted: str) -> float:
        own = results.table("mqm", system=system, **wanted)
        return sum((r[column] for r in own if kind in ("", r["category"].partition("/")[0])), 0.0)

    kinds = ["Fluency", "Accuracy", NON_TRANSLATION]
    kinds += sorted({category.partition("/")[0] for category in categories} - set(kinds))
    body = [[s, total(s), *(total(s, kind) for kind in kinds)] for s in systems]
    yield Table("Weighted errors by kind", ["System", "Total", *kinds], body)
    for severity in ("major", "minor"):
        counts = {
            (s, c): total(s, column="count", category=c, severity=severity)
            for s in systems
            for c in categories
        }
        figure = plotter.heat(counts, f"Number of {severity} errors, unweighted", bad=True)
        yield Plot(f"{severity.title()} errors by category", figure)

    def with_share(system: str, category: str) -> Cell:
        part = total(system, category=category)
        return Cell(f"{part:.2f} ({100 * part / (total(system) or 1):.1f}%)", number=True)

    body = [[category, *(with_share(s, category) for s in systems)] for category in categories]
    note = "In brackets is the category's percentage of the system's weighted errors."
    yield Table("Weighted errors by category", ["Category", *systems], body, [note], folded=True)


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


def _sweeps(results: Results, plotter: Plotter) -> Blocks:
    for name, sweep in results.study["sweeps"].items():
        found = _by_metric(results, "sweeps", sweep=name)
        found = [(metric, rows) for metric, rows in found if metric in results.study["metrics"]]
        system, title = sweep["system"], f"{sweep['system']}: {name}"
        for index, (metric, rows) in enumerate(found):
            label = f"{LABELS[metric]} on {sweep['test']}"
            values = {plotter.alias(row["setting"], system): row["value"] for row in rows}
            if all(row["latency_ms"] for row in rows):
                relative = all(row["speedup"] for row in rows)
                x = (
                    f"Speed-up over {results.study['baseline']}"
                    if relative
                    else "Sentences a second"
                )
                points = {
                    r["setting"]: (r["speedup"] if relative else 1000 / r["latency_ms"], r["value"])
                    for r in rows
                }
                figure = plotter.labelled(points, f"{x}, one at a time", label, list(points))
            else:
                figure = plotter.bars(values, label)
            yield Plot(title + f", {LABELS[metric]}" * bool(index), figure, index > 0)
        scores = {(r["setting"], metric): r["value"] for metric, rows in found for r in rows}
        for _, rows in found[:1]:
            body = [
                [
                    r["setting"],
                    *(scores.get((r["setting"], m)) for m, _ in found),
                    r["latency_ms"],
                    r["speedup"],
                ]
                for r in rows
            ]
            header = [
                "Setting",
                *(LABELS[metric] for metric, _ in found),
                "Latency, ms",
                "Speed-up",
            ]
            yield Table(title, header, body, folded=True, systems=[system] * len(body))


def analyses(results: Results, plotter: Plotter) -> Iterator[Section]:
    about = "An n-gram counts once in each line that has it twice."
    yield Section("Repetition", about, list(_repetition(results, plotter)))
    about = f"The plots leave out lengths with fewer than {FEWEST} sentences. The tables have all."
    yield Section("Length", about, list(_lengths(results, plotter)))
    yield Section("Domains", "The mean is unweighted.", list(_domains(results, plotter)))
    yield Section("Noise", _about_noise(results), list(_noise(results, plotter)))
    about = "How often CoGnition's novel compounds are translated wrongly. Lower is better."
    yield Section("Compounds", about, list(_compounds(results, plotter)))
    about = "The errors that annotators marked, averaged over the annotators. Lower is better."
    yield Section("MQM", about, list(_mqm(results, plotter)))
    about = (
        "From source ids to target ids, one sentence at a time and in batches. Times are "
        "mean ± standard deviation, and each speed-up has its 95% interval in brackets. It "
        "comes from timing a system in turn with the baseline, so on a busy machine it differs "
        "from the ratio of the times shown. The last columns compare with the fastest "
        "autoregressive system that scores no worse."
    )
    yield Section("Speed", about, list(_speed(results)))
    yield Section("Sweeps", "", list(_sweeps(results, plotter)))
