"""The report's first sections: scores, significance, health, training and data."""

from collections.abc import Iterator

from natlab.evaluation.health import OF_WHOLE_FILE, WORDING
from natlab.evaluation.significance import LEVEL, RESAMPLES
from natlab.publish import training
from natlab.publish.faults import faults, finding
from natlab.publish.page import LABELS, Blocks, Plot, Section, Table, cell, linked, listing
from natlab.publish.plots import Plotter
from natlab.publish.results import Results
from natlab.publish.table import score_table
from natlab.publish.tradeoff import tradeoffs
from natlab.tables import Row


def _scores(results: Results, plotter: Plotter, running: bool) -> Blocks:
    for test in (
        results.main_tests or [t for t in results.study["tests"] if not results.finished][:1]
    ):
        yield score_table(results, test, running)
        yield from tradeoffs(results, plotter, test)


def _data(results: Results, plotter: Plotter) -> Blocks:
    for corpus in results.study["corpora"] if results.journals else []:
        if account := results.json(results.layout.corpus(corpus).filtered):
            off = [name for name in account["dropped"] if results.study["filter"][name] is False]
            counts = {name: n for name, n in account["dropped"].items() if name not in off}
            label = f"Pairs dropped: read {account['read']:,}, kept {account['kept']:,}"
            note = f"Filters that are off: {linked(*listing(off)).text}." * bool(off)
            if counts:
                yield Plot(
                    f"Filter counts of {corpus}", Plotter([]).bars(counts, label, 0), note=note
                )
            else:
                yield Table(f"Filter counts of {corpus}", [], [], [f"{label}.", note])
            rows = [
                [reason, f"{one['file']}, line {one['line']}", one["source"], one["target"]]
                for reason, samples in account["samples"].items()
                for one in samples
            ]
            if rows:
                header = ["Reason", "Where", "Source", "Target"]
                yield Table(f"Samples dropped from {corpus}", header, rows, folded=True)
    shares: dict[str, list[tuple[int, float]]] = {}
    sizes: dict[str, list[tuple[int, float]]] = {}
    for row in results.table("length_distribution", side="target"):
        sizes.setdefault(row["corpus"], []).append((int(row["pieces"]), row["sentences"]))
        shares.setdefault(row["corpus"], []).append((int(row["pieces"]), row["share_shorter"]))
    if sizes:
        by_corpus = Plotter(list(sizes), systems=False)
        yield Plot("Target lengths", by_corpus.lines(sizes, "Pieces", "Sentences"))
        figure = by_corpus.lines(shares, "Length, in pieces", "Sentences, %")
        yield Plot("Targets shorter than each length", figure, folded=True)


def _health(results: Results, plotter: Plotter) -> Blocks:
    if found := faults(results):
        rows = [[row["system"], row["test"], finding(row)] for row in found]
        yield Table("Findings", ["System", "Test", "Finding"], rows, folded=len(rows) > 12)
        by_line = [row for row in found if row["check"] not in OF_WHOLE_FILE]
        systems, checks = (
            dict.fromkeys(row[key] for row in by_line) for key in ("system", "check")
        )
        shares = {(system, WORDING[check]): 0.0 for system in systems for check in checks}
        for row in by_line:
            key = row["system"], WORDING[row["check"]]
            shares[key] = max(shares[key], 100 * row["count"] / row["lines"])
        if shares:
            figure = plotter.heat(shares, "Faulty lines, % in each system's worst file", bad=True)
            yield Plot("Faulty lines", figure)
    elif results.table("health"):
        yield Table("No faults found", [], [])


def _pair(row: Row) -> str:
    return f"{row['system']} \u2212 {row['baseline']}"


def _significance(results: Results, plotter: Plotter) -> Blocks:
    baseline = results.study["baseline"]
    for test in results.main_tests:
        tested = []
        for index, metric in enumerate(results.metrics(test)):
            drawn = {}
            for row in results.table("significance", test=test, metric=metric):
                better = (row["delta"] < 0) == results.lower_is_better(metric)
                ends = (row["delta"] if row[end] is None else row[end] for end in ("low", "high"))
                name = row["system"] if row["baseline"] == baseline else _pair(row)
                verdict = (row["p"] < LEVEL) * (1 if better else -1)
                drawn[plotter.alias(name, row["system"])] = (
                    row["delta"],
                    next(ends),
                    next(ends),
                    verdict,
                )
                tested.append(row)
            if drawn:
                label = f"Difference in {LABELS[metric]} from the baseline ({baseline})"
                label += ", or within the pair" * (not drawn.keys() <= set(results.listed))
                folded = test != results.main_tests[0] or index > 1
                title = f"Differences in {LABELS[metric]} on {test}"
                yield Plot(title, plotter.intervals(drawn, label), folded)
        rows = [
            [_pair(r), LABELS[r["metric"]], r["delta"], r["low"], r["high"], cell(r["p"], 3)]
            for r in tested
        ]
        if rows:
            header = ["Pair", "Metric", "Difference", "Low", "High", "p"]
            whose = [row["system"] for row in tested]
            yield Table(f"Paired tests on {test}", header, rows, folded=True, systems=whose)


def _seeds(results: Results) -> Blocks:
    seeds = results.study["seeds"] if results.table("seeds") else []
    for test in results.main_tests if seeds else []:
        metrics, rows = results.metrics(test), []
        for row in (row for row in results.table("seeds", test=test) if row["metric"] in metrics):
            twins = [s for s, entry in results.systems.items() if entry["repeats"] == row["system"]]
            each = [results.scores.get((s, test, row["metric"])) for s in [row["system"], *twins]]
            rows.append([row["system"], LABELS[row["metric"]], row["mean"], row["sd"], *each])
        header = ["System", "Metric", "Mean", "SD", *(f"Seed {seed}" for seed in seeds)]
        yield Table(f"Each seed on {test}", header, rows, folded=test != results.main_tests[0])
        gaps = [row for row in results.table("seed_gaps", test=test) if row["metric"] in metrics]
        rows = [
            [_pair(row), LABELS[row["metric"]], row["delta"], cell(row["p"], 3)] for row in gaps
        ]
        yield Table(
            f"Gaps against seed noise on {test}",
            ["Pair", "Metric", "Difference", "p"],
            rows,
            folded=True,
            systems=[row["system"] for row in gaps],
        )


def overview(results: Results, plotter: Plotter, running: bool) -> Iterator[Section]:
    yield Section("Scores", "", list(_scores(results, plotter, running)))
    about = (
        f"Each difference has its 95% interval, from {RESAMPLES:,} paired resamples. It is a blue "
        f"triangle if significantly better and a red one if worse (p < {LEVEL}). The test allows "
        "for the choice of sentences, and not for the training seed."
    )
    yield Section("Significance", about, list(_significance(results, plotter)))
    about = "Gaps are judged by Welch's t-test. The other analyses are of the first seed."
    yield Section("Seeds", about, list(_seeds(results)))
    about = "Signs that a file is not the translation that its score takes it for."
    yield Section("Output health", about, list(_health(results, plotter)))
    yield Section("Training", training.ABOUT, list(training.training(results, plotter)))
    about = "Every combination that was tried. The best on the validation set is the one scored."
    yield Section("Tuning", about, list(training.tuning(results)))
    yield Section("Data", "", list(_data(results, plotter)))
