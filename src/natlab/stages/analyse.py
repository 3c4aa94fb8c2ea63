"""From measurements to the study's tables of scores."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from natlab.evaluation.measure import Key, Measured, load_measures, lower_is_better, score_rows
from natlab.stages.base import Job, Output
from natlab.tables import read_table, write_table

Pairs = list[tuple[str, str]]


def values_of(measures: dict[Key, Measured]) -> dict[Key, float]:
    return {(s, t, m): value for s, t, m, value, _ in score_rows(measures)}


def load_values(results: list[Path]) -> dict[Key, float]:
    return values_of(load_measures(results))


def over_seeds(values: dict[Key, float], twins: dict[str, str]) -> dict[Key, list[float]]:
    """Each score of a system with those of its twins, if it has them all."""
    found: dict[Key, list[float]] = {}
    for (system, test, metric), value in values.items():
        found.setdefault((twins.get(system, system), test, metric), []).append(value)
    originals = list(twins.values())
    return {
        key: seeds
        for key, seeds in found.items()
        # Annotators judge the first seed alone.
        if len(seeds) == 1 + originals.count(key[0]) or key[2].startswith("mqm")
    }


@dataclass(frozen=True, kw_only=True)
class Analysis(Job):
    gathers = True
    results: list[Path]
    table: Output


@dataclass(frozen=True, kw_only=True)
class Scores(Analysis):
    """Gather every score."""

    translated: Pairs  # systems and test sets, in the table's order

    def run(self) -> None:
        write_table(self.table, score_rows(load_measures(self.results), self.translated))


@dataclass(frozen=True, kw_only=True)
class Significance(Analysis):
    """A paired test for every metric, against the baseline and for the pairs under `compare`."""

    pairs: Pairs
    tests: list[str]
    seed: int

    def run(self) -> None:
        from natlab.evaluation.significance import Bootstrap

        measures, bootstrap, rows = load_measures(self.results), Bootstrap(self.seed), []
        for (system, test, metric), ours in measures.items():
            for baseline in (other for one, other in self.pairs if one == system):
                theirs = measures.get((baseline, test, metric))
                if theirs and test in self.tests and (found := bootstrap.compare(ours, theirs)):
                    rows.append([system, baseline, test, metric, *found[:3], f"{found.p:.6f}"])
        write_table(self.table, rows)


@dataclass(frozen=True, kw_only=True)
class Seeds(Analysis):
    """Each score's mean and spread over the seeds, and each gap against that noise."""

    systems: list[str]
    twins: dict[str, str]
    pairs: Pairs
    gaps: Output

    def run(self) -> None:
        from natlab.evaluation.seeds import gap

        found = over_seeds(load_values(self.results), self.twins)
        scores = {key: values for key, values in found.items() if key[0] in self.systems}
        several = ((key, v) for key, v in scores.items() if len(v) > 1)
        write_table(
            self.table, ([*key, len(v), fmean(v), stdev(v), min(v), max(v)] for key, v in several)
        )
        rows = []
        for (system, test, metric), ours in scores.items():
            for baseline in (other for one, other in self.pairs if one == system):
                if (theirs := scores.get((baseline, test, metric))) and len(ours + theirs) > 2:
                    delta, p = gap(ours, theirs)
                    rows.append([system, baseline, test, metric, delta, f"{p:.6f}"])
        write_table(self.gaps, rows)


@dataclass(frozen=True, kw_only=True)
class Domains(Analysis):
    """Every metric by domain. The mean is unweighted, and needs a score in every domain."""

    domains: list[str]
    systems: list[str]

    def run(self) -> None:
        values, names, rows = load_values(self.results), set(self.domains), []
        for system, metric in dict.fromkeys((s, m) for s, test, m in values if test in names):
            if system not in self.systems:  # a sweep's point, in a file of all systems
                continue
            keys = ((system, domain, metric) for domain in self.domains)
            found = {key[1]: values[key] for key in keys if key in values}
            found |= {"(mean)": fmean(found.values())} if len(found) == len(names) else {}
            rows += [[system, domain, metric, value] for domain, value in found.items()]
        write_table(self.table, rows)


@dataclass(frozen=True, kw_only=True)
class NoiseLoss(Analysis):
    """What each kind of noise costs. A positive drop is a loss, whichever way the metric points."""

    rule = "noise"

    noisy: dict[str, tuple[str, str]]  # each noisy set's clean one, and its kind of noise
    systems: list[str]

    def run(self) -> None:
        values, rows = values_of(measures := load_measures(self.results)), []
        for (system, name, metric), noisy in values.items():
            test, kind = self.noisy.get(name, ("", ""))
            if system in self.systems and (clean := values.get((system, test, metric))) is not None:
                drop = noisy - clean if lower_is_better(metric, measures) else clean - noisy
                relative = 100 * drop / clean if clean else None
                rows.append([system, test, kind, metric, clean, noisy, drop, relative])
        write_table(self.table, rows)


@dataclass(frozen=True, kw_only=True)
class Sweep:
    name: str
    system: str
    key: str
    test: str
    points: list[tuple[str, Any]]  # the system that each value makes


@dataclass(frozen=True, kw_only=True)
class Sweeps(Analysis):
    """Quality and speed at each point of each sweep."""

    timings: list[Path]  # the speed table, if there is one
    sweeps: list[Sweep]

    def run(self) -> None:
        values, rows = load_values(self.results), []
        speeds = {(r["system"], r["test"]): r for path in self.timings for r in read_table(path)}
        for sweep in self.sweeps:
            for point, value in sweep.points:
                speed = speeds.get((point, sweep.test), {})
                label = [sweep.system, sweep.name, sweep.test, f"{sweep.key}={value}"]
                rows += [
                    [*label, metric, found, speed.get("latency_ms"), speed.get("speedup")]
                    for (system, _, metric), found in values.items()
                    if system == point
                ]
        write_table(self.table, rows)
