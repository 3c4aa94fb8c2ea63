"""The data of the sentence browser. It is bounded, so that the page stays quick at any size."""

import json
from typing import Any

import numpy as np

from natlab.data.language_codes import is_unspaced
from natlab.data.read import read_own_tsv
from natlab.data.sets import TextSet
from natlab.publish.results import Results

TRANSLATIONS = 30_000  # shown for the first test set; the others share half as many
GRAPHS = 200  # for each system and test set


def _by_sentence(results: Results, systems: list[str], test: str, metric: str) -> np.ndarray | None:
    found = [results.measures.get((system, test, metric)) for system in systems]
    return np.array([m.from_sums(m.statistics) for m in found if m]) if all(found) else None


def choose(difference: np.ndarray, repeats: np.ndarray, count: int) -> list[int]:
    """The lines that differ most, those that repeat most, then a regular sample; in that order."""
    most = [np.argsort(-values, kind="stable") for values in (difference, repeats)]
    regular = np.linspace(0, len(difference) - 1, count).round().astype(int)
    if count >= len(difference):
        return most[0].tolist()
    half = count // 2
    return list(
        dict.fromkeys(
            np.concatenate([most[0][:half], most[1][: half // 2], regular[::4], most[0]]).tolist()
        )
    )[:count]


def _graphs(results: Results, system: str, test: str, lines: list[int]) -> dict[int, Any]:
    """Details that hold a path through vertices, whichever method saved them."""
    path, wanted = results.layout.system(system).details(test), set(lines)
    rows = enumerate(read_own_tsv(path)) if results.has(path) else iter(())
    found = ((line, json.loads(text)) for line, (text,) in rows if line in wanted)
    return {line: parts for line, parts in found if parts and "path" in parts[0]}


def _test(results: Results, test: str, budget: int, graphs: int) -> dict[str, Any] | None:
    outputs = {
        s: results.translation(s, t)
        for s, t in results.translated
        if t == test and s in results.listed
    }
    if not outputs or not results.has(results.layout.test(test)):
        return None
    text, total = TextSet.load(results.layout.test(test)), len(next(iter(outputs.values())))
    systems = [system for system, lines in outputs.items() if len(lines) == total]
    chrf = _by_sentence(results, systems, test, "chrf")  # [system, line]
    if chrf is not None and len(systems) > 1:
        difference = np.ptp(chrf, axis=0)
    else:
        difference = np.array([len({outputs[s][line] for s in systems}) for line in range(total)])
    counted = (_by_sentence(results, systems, test, m) for m in ("repeat_adjacent", "repeat_3"))
    repeats = sum(((c > 0).sum(0) for c in counted if c is not None), np.zeros(total))
    lines = choose(difference, repeats, max(budget // len(systems), 20))
    return {
        "name": test,
        "total": total,
        "systems": systems,
        "rows": [
            {
                "line": line + 1,
                "source": text.sources[line] if text.sources else None,
                "references": [reference[line] for reference in text.references],
                "outputs": [outputs[system][line] for system in systems],
                "chrf": None if chrf is None else chrf[:, line].round(1).tolist(),
                "difference": round(float(difference[line]), 1),
            }
            for line in lines
        ],
        "graphs": [_graphs(results, system, test, lines[:graphs]) for system in systems],
    }


def browser_data(results: Results) -> dict[str, Any]:
    first, *others = list(results.study["tests"] | results.study["noisy"])
    tests = [_test(results, first, TRANSLATIONS, GRAPHS)]
    tests += [
        _test(results, t, TRANSLATIONS // 2 // len(others), GRAPHS // 2 // len(others))
        for t in others
    ]
    unspaced = is_unspaced(results.study["target"]) and not results.study["text"]["tokenised"]
    return {"tests": [test for test in tests if test], "unspaced": unspaced}
