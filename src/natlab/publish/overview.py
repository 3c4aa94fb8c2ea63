"""The report's first sections: scores, speed, health, training and data."""

from collections.abc import Iterator

from natlab.engine.journal import last_route, select
from natlab.evaluation.significance import LEVEL, RESAMPLES
from natlab.publish import plots
from natlab.publish.page import LABELS, Plot, Section, Table, cell
from natlab.publish.results import Results
from natlab.publish.table import faults, finding, score_table

Blocks = Iterator[Table | Plot]


def _scores(results: Results, plotter: plots.Plotter, running: bool) -> Blocks:
    for test in (
        results.main_tests or [t for t in results.study["tests"] if not results.finished][:1]
    ):
        yield score_table(results, test, running)
        timed = [
            row
            for metric in results.metrics(test)[:1]
            for row in results.table("speed", test=test)
            if (row["system"], test, metric) in results.means
        ]
        for metric in results.metrics(test)[:1] if timed else []:
            quality = {row["system"]: results.means[row["system"], test, metric] for row in timed}
            # Each system was timed at its own moment, and only its speed-up allows for that.
            over = f"Speed-up over {results.study['baseline']}"
            axis = over if timed[0]["speedup"] else "Sentences a second"
            panels = {
                f"{axis}, one at a time": {
                    row["system"]: (
                        row["speedup"] or 1000 / row["latency_ms"],
                        quality[row["system"]],
                    )
                    for row in timed
                },
                f"{axis}, in batches of up to {timed[0]['batch_size']}": {
                    row["system"]: (
                        row["throughput_speedup"] or row["sentences_per_second"],
                        quality[row["system"]],
                    )
                    for row in timed
                },
            }
            yield Plot(
                "Quality against speed", plotter.labelled(panels, f"{LABELS[metric]} on {test}")
            )


def _training(results: Results, plotter: plots.Plotter) -> Blocks:
    def curves(kind: str, key: str) -> plots.Lines:
        found = {
            s: [(e["update"], e[key]) for e in select(j, kind)] for s, j in results.journals.items()
        }
        return {system: points for system, points in found.items() if points}

    if lines := curves("validation", "bleu"):
        yield Plot("Validation BLEU", plotter.lines({"Update": lines}, "BLEU, by the quick search"))
    if lines := curves("loss", "loss"):
        yield Plot("Training loss", plotter.multiples(lines, "Update"))
    rows = []
    for system, events in results.journals.items():
        if losses := select(events, "loss"):
            training, skips = events[0]["settings"]["training"], select(events, "skipped")
            speed = sorted(event["tokens_per_second"] for event in losses)[len(losses) // 2]
            rows.append([
                system, events[0]["parameters"], events[-1]["update"],
                training["batch_tokens"] * training["accumulate"], round(speed),
                sum(e["too_long"] for e in skips), sum(e["unaligned"] for e in skips),
                losses[-1]["overflows"], f"{events[0]['device']}, {events[0]['precision']}",
                last_route(events),
            ])  # fmt: skip
    header = ["System", "Weights trained", "Updates", "Tokens an update", "Tokens a second"]
    header += ["Pairs too long", "Pairs not aligned", "Overflows", "Device", "Route"]
    if rows:
        yield Table("Training runs", header, rows, folded=True)


def _data(results: Results, plotter: plots.Plotter) -> Blocks:
    for corpus in results.study["corpora"] if results.journals else []:
        if account := results.json(results.layout.corpus(corpus).filtered):
            label = f"Pairs dropped: read {account['read']:,}, kept {account['kept']:,}"
            yield Plot(
                f"Filter counts of {corpus}", plotter.bars({label: account["dropped"]}, "{:,.0f}")
            )
            rows = [
                [
                    reason,
                    f"{sample['file']}, line {sample['line']}",
                    sample["source"],
                    sample["target"],
                ]
                for reason, samples in account["samples"].items()
                for sample in samples
            ]
            if rows:
                header = ["Reason", "Where", "Source", "Target"]
                yield Table(f"Samples dropped from {corpus}", header, rows, folded=True)
    shares: dict[str, list[tuple[int, float]]] = {}
    counts: dict[str, list[tuple[int, float]]] = {}
    for row in results.table("length_distribution", side="target"):
        counts.setdefault(row["corpus"], []).append((int(row["pieces"]), row["sentences"]))
        shares.setdefault(row["corpus"], []).append((int(row["pieces"]), row["share_shorter"]))
    if counts:
        by_corpus = plots.Plotter(list(counts), plotter.column)
        yield Plot("Target lengths", by_corpus.lines({"Pieces": counts}, "Sentences"))
        yield Plot("Targets shorter than k", by_corpus.lines({"k, in pieces": shares}, "%"), True)


def _health(results: Results, plotter: plots.Plotter) -> Blocks:
    if found := faults(results):
        shares: dict[tuple[str, str], float] = {}
        for row in results.table("health"):
            key = row["system"], row["check"].replace("_", " ")
            shares[key] = max(shares.get(key, 0), 100 * row["count"] / row["lines"])
        yield Plot(
            "Faulty lines, % in each system's worst file", plotter.heat({"": shares}, "Oranges")
        )
        rows = [[row["system"], row["test"], finding(row)] for row in found]
        yield Table("Findings", ["System", "Test", "Finding"], rows, folded=len(rows) > 12)
    elif results.table("health"):
        yield Table("No faults found", [], [])


def _significance(results: Results, plotter: plots.Plotter) -> Blocks:
    for test in results.main_tests:
        panels: dict[str, dict[str, tuple[float, float, float, bool]]] = {}
        rows = []
        for metric in results.metrics(test):
            for row in results.table("significance", test=test, metric=metric):
                pair, ends = f"{row['system']} \u2212 {row['baseline']}", (row["low"], row["high"])
                rows.append([pair, LABELS[metric], row["delta"], *ends, cell(row["p"], 3)])
                if metric in results.metrics(test)[:2]:
                    panels.setdefault(LABELS[metric], {})[pair] = (
                        row["delta"],
                        *ends,
                        row["p"] < LEVEL,
                    )
        if panels:
            yield Plot(
                f"Differences on {test}", plotter.intervals(panels), test != results.main_tests[0]
            )
            header = ["Pair", "Metric", "Difference", "Low", "High", "p"]
            yield Table(f"Paired tests on {test}", header, rows, folded=True)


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
        rows = [
            [
                f"{row['system']} \u2212 {row['baseline']}",
                LABELS[row["metric"]],
                row["delta"],
                cell(row["p"], 3),
            ]
            for row in results.table("seed_gaps", test=test)
            if row["metric"] in metrics
        ]
        yield Table(
            f"Gaps against seed noise on {test}",
            ["Pair", "Metric", "Difference", "p"],
            rows,
            folded=True,
        )


def overview(results: Results, plotter: plots.Plotter, running: bool) -> Iterator[Section]:
    yield Section("Scores", "", list(_scores(results, plotter, running)))
    about = "Validation uses each method's quick search. Different methods' losses do not compare."
    yield Section("Training", about, list(_training(results, plotter)))
    yield Section("Data", "", list(_data(results, plotter)))
    about = "Signs that a file is not the translation that its score takes it for."
    yield Section("Output health", about, list(_health(results, plotter)))
    about = (
        f"Differences with their 95% intervals, from {RESAMPLES:,} paired resamples; coloured "
        f"where p < {LEVEL}. They allow for the choice of sentences, not for the training seed."
    )
    yield Section("Significance", about, list(_significance(results, plotter)))
    about = "Gaps are judged by Welch's t-test. The other analyses are of the first seed."
    yield Section("Seeds", about, list(_seeds(results)))
