"""The data of the sentence browser. It is bounded, so that the page stays quick at any size."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from natlab.data.language_codes import is_unspaced
from natlab.data.read import read_own_tsv
from natlab.publish.faults import faults, line_of, named_lines
from natlab.publish.page import LABELS
from natlab.publish.results import Results

TRANSLATIONS = 30_000  # shown for the first test set; the others share half as many
GRAPHS = 400  # for each system on the first test set; likewise


def _by_sentence(results: Results, key: tuple[str, str, str], total: int) -> np.ndarray:
    """[line], NaN where there is no score."""
    found = results.measures.get(key)
    values = found.from_sums(found.statistics) if found else np.empty(0)
    return np.pad(values, (0, total - len(values)), constant_values=np.nan)


def choose(
    difference: np.ndarray, repeats: np.ndarray, count: int, named: Iterable[int] = ()
) -> list[int]:
    """The lines that differ most, those that repeat most, then a regular sample; in that order.
    The `named` ones are always among them."""
    most = [np.argsort(-values, kind="stable") for values in (difference, repeats)]
    regular = np.linspace(0, len(difference) - 1, count).round().astype(int)
    if count >= len(difference):
        return list(most[0].tolist())
    half = count // 2
    ranked = np.concatenate([most[0][:half], most[1][: half // 2], regular[::4], most[0]]).tolist()
    return list(dict.fromkeys([*list(dict.fromkeys(ranked))[:count], *named]))


def _graphs(
    results: Results, system: str, test: str, lines: list[int], repeats: np.ndarray, count: int
) -> dict[int, Any]:
    """Details that hold a path through vertices, whichever method saved them. Graphs are there to
    explain repeats, so the lines where this system repeats itself come first."""
    path = results.layout.system(system).details(test)
    repeating = sorted((line for line in lines if repeats[line]), key=lambda line: -repeats[line])
    wanted = set(list(dict.fromkeys([*repeating[: count * 3 // 4], *lines]))[:count])
    rows = enumerate(read_own_tsv(path)) if results.has(path) else iter(())
    found = ((line, json.loads(text)) for line, (text,) in rows if line in wanted)
    return {line: parts for line, parts in found if parts and "path" in parts[0]}


def _test(results: Results, test: str, budget: int, graphs: int) -> dict[str, Any] | None:
    systems = [s for s, on in results.translated if on == test and s in results.listed]
    if not systems or (text := results.text(test)) is None:
        return None
    outputs = [results.translation(system, test) for system in systems]
    total = max(map(len, outputs))

    def each(metric: str) -> np.ndarray:  # [system, line]
        return np.array([_by_sentence(results, (s, test, metric), total) for s in systems])

    def at(lines: list[str] | None, line: int) -> str | None:
        return lines[line] if lines and line < len(lines) else None

    # chrF says most about one sentence. Compounds' rows are not lines, and annotators see a few.
    able = [m for m in results.metrics(test) if m in results.study["metrics"]]
    metric = "chrf" if "chrf" in able else next(iter(able), None)
    scores = each(metric) if metric else None
    if scores is not None and len(systems) > 1:
        difference = np.nan_to_num(np.fmax.reduce(scores) - np.fmin.reduce(scores))
    else:
        difference = np.array([len({at(o, line) for o in outputs}) for line in range(total)])
    repeats = (each("repeat_adjacent") > 0) + np.nan_to_num(each("repeat_3"))
    named = (n for row in faults(results) if row["test"] == test for n in named_lines(row))
    count = max(budget // len(systems), 20)
    lines = choose(difference, (repeats > 0).sum(0), count, (line_of(n) - 1 for n in named))
    noisy = results.study["noisy"].get(test)
    clean = results.text(noisy["test"]) if noisy else None
    return {
        "name": test,
        "total": total,
        "systems": systems,
        "counts": list(map(len, outputs)),
        # Nothing says which noise someone else's outputs were made from.
        "outside": [bool(noisy and results.systems[system]["outputs"]) for system in systems],
        "metric": metric and LABELS[metric],
        "sign": -1 if metric and results.lower_is_better(metric) else 1,
        "rows": [
            {
                "line": line + 1,
                "source": at(text.sources, line),
                **({"clean": at(clean.sources, line)} if clean else {}),
                "references": [reference[line] for reference in text.references],
                "outputs": [at(output, line) for output in outputs],
                "scores": None if scores is None else _rounded(scores[:, line]),
            }
            for line in lines
        ],
        "graphs": [
            _graphs(results, system, test, lines, own, graphs)
            for system, own in zip(systems, repeats, strict=True)
        ],
    }


def _rounded(values: np.ndarray) -> list[float | None]:
    return [float(f"{value:.3g}") if np.isfinite(value) else None for value in values]


def browser_data(results: Results) -> dict[str, Any] | None:
    first, *others = list(results.study["tests"] | results.study["noisy"])
    tests = [_test(results, first, TRANSLATIONS, GRAPHS)]
    tests += [
        _test(results, t, TRANSLATIONS // 2 // len(others), GRAPHS // 2 // len(others))
        for t in others
    ]
    unspaced = is_unspaced(results.study["target"]) and not results.study["text"]["tokenised"]
    return {"tests": list(filter(None, tests)), "unspaced": unspaced} if any(tests) else None
