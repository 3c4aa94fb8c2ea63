"""What a study found, in a few sentences."""

from collections.abc import Iterator

from natlab.publish.page import (
    BETTER,
    LABELS,
    WORSE,
    Cell,
    Link,
    Prose,
    linked,
    listing,
    slug,
    to_card,
)
from natlab.publish.results import Results
from natlab.publish.table import best_of, marks, values_of
from natlab.publish.tradeoff import TITLE, front, timed

MOST_NAMED = 8  # systems in one sentence


def _named(systems: list[str]) -> Prose:
    more = [f"{len(systems) - MOST_NAMED + 1} others"] * (len(systems) > MOST_NAMED)
    return listing([*map(to_card, systems[: MOST_NAMED - len(more)]), *more])


def _are(systems: list[str]) -> str:
    return " is " if len(systems) == 1 else " are "


def _best(results: Results, test: str) -> Prose:
    first, *others = (m for m in results.metrics(test) if best_of(results, test, m))
    best, values = best_of(results, test, first), values_of(results, test, first)
    score = f"{values[best[0]]:.2f}"
    if len(values) == 1:
        return [f"On {test}, ", *_named(best), f" has a {LABELS[first]} of {score}."]
    verb = "has" if len(best) == 1 else "share"
    prose = [f"On {test}, ", *_named(best), f" {verb} the best {LABELS[first]}, {score}."]
    for metric in others:
        if (theirs := best_of(results, test, metric)) != best:
            prose += [f" By {LABELS[metric]}, ", *_named(theirs), f"{_are(theirs)}best."]
    return prose


def _against_baseline(results: Results, test: str, metric: str) -> Prose:
    marked, baseline = marks(results, test, metric), to_card(results.study["baseline"])
    better, worse = ([s for s, mark in marked.items() if mark == way] for way in (BETTER, WORSE))
    level = [system for system in marked if system not in better + worse]
    clauses: list[Prose] = []
    if better:
        clauses.append([*_named(better), f"{_are(better)}significantly better"])
    if level:
        clauses.append([*_named(level), f"{_are(level)}not significantly different"])
    if len(worse) > MOST_NAMED:
        which = f"the other {len(worse)}" if clauses else f"all {len(worse)} other"
        clauses.append([f"{which} systems are significantly worse"])
    elif worse:
        clauses.append([*_named(worse), f"{_are(worse)}significantly worse"])
    if not clauses:
        return []
    prose = [span for clause in clauses for span in ["; ", *clause]][1:]
    return ["Compared with the baseline (", baseline, f") in {LABELS[metric]}, ", *prose, "."]


def _front(results: Results, test: str, metric: str) -> Prose:
    lower = results.lower_is_better(metric)
    alone, batched = (front(timed(results, test, metric, way), lower) for way in (False, True))
    if len(timed(results, test, metric, False)) < 2:
        return []
    prose: Prose = ["The ", Link("quality-speed front", slug(TITLE)), ", from best to fastest, is "]
    prose += listing(list(map(to_card, alone)))  # in full, since the fastest come last
    if alone == batched:
        return [*prose, ", both for single sentences and in batches."]
    prose.append(" for single sentences. In batches it is ")
    return [*prose, *listing(list(map(to_card, batched))), "."]


def conclusions(results: Results) -> Iterator[Cell]:
    for test in results.main_tests:
        for metric in [m for m in results.metrics(test) if best_of(results, test, m)][:1]:
            found = _best(results, test), _against_baseline(results, test, metric)
            yield from (linked(*p) for p in [*found, _front(results, test, metric)] if p)
