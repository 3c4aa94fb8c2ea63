"""Which numbers become MLflow's metrics, and under what names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from natlab.files import fingerprint
from natlab.publish.results import Results
from natlab.tables import COLUMNS

type Levels = tuple[str, ...]  # of a key, as ("bleu", "test")
LONGEST = 250  # characters of a key
SPEEDS = ("latency_ms", "speedup", "sentences_per_second", "throughput_speedup")


def safe_key(*levels: str) -> str:
    """MLflow takes few characters in a key. Others become their codes, so keys stay distinct."""
    unsafe = r"[^A-Za-z0-9_ .-]|^\."
    key = "/".join(re.sub(unsafe, lambda c: f"_{ord(c[0]):x}_", level) for level in levels)
    return key if len(key) <= LONGEST else f"{key[:233]}-{fingerprint(key)}"


def _plain(levels: Levels) -> str:
    words = ["_".join(filter(None, re.split(r"[^\w .-]+", level))) for level in levels]
    # The UI makes a section of each folder of keys, and lists the curves after most of them.
    folders = 2 if levels[0] in ("speed", "signature") else 1
    return "/".join([*words[:folders], ".".join(words[folders:])])


def named[Value](values: Mapping[Levels, Value]) -> dict[str, Value]:
    """With keys that people can read, as `bleu/test_delete`. Where two would then be the same,
    or MLflow would refuse one, the codes of `safe_key` stand in."""
    plain = {levels: _plain(levels) for levels in values}
    uses = Counter(plain.values())

    def serves(key: str) -> bool:
        return uses[key] == 1 and len(key) <= LONGEST and all(p.strip(".") for p in key.split("/"))

    return {key if serves(key) else safe_key(*p): values[p] for p, key in plain.items()}


def flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            found |= flat(value, f"{prefix}{name}.")
        elif value is not None:
            found[safe_key(prefix + name)] = str(value)
    return found


def _scores(rows: Iterable[tuple[str, str, str, float, str]], system: str) -> dict[Levels, float]:
    return {(m, test): round(value, 4) for name, test, m, value, _ in rows if name == system}


def _shown_scores(scores: Mapping[Levels, float]) -> dict[str, float]:
    return named({key: v for key, v in scores.items() if not re.fullmatch(r"repeat_\d+", key[0])})


def scores_by_key(
    rows: Iterable[tuple[str, str, str, float, str]], system: str
) -> dict[str, float]:
    """Each of a system's scores, under every key that a stored run may have for it."""
    scores = _scores(rows, system)
    return {safe_key(*levels): value for levels, value in scores.items()} | _shown_scores(scores)


def _analyses(results: Results, system: str) -> Iterator[tuple[Levels, float | None]]:
    def rows(table: str, **wanted: str) -> Iterator[dict[str, Any]]:
        found = results.table(table, system=system, **wanted)
        return (row for row in found if not row.get("metric", "").startswith("repeat_"))

    for row in rows("speed"):
        yield from ((("speed", row["test"], column), row[column]) for column in SPEEDS)
    for row in rows("seeds"):
        yield from ((("seeds", row["metric"], row["test"], c), row[c]) for c in ("mean", "sd"))
    for row in rows("domains", domain="(mean)"):
        yield ("domains", row["metric"], "mean"), row["value"]
    for row in rows("noise"):
        yield ("noise", row["metric"], f"{row['test']}+{row['noise']}", "drop"), row["drop"]
    for row in rows("sweeps"):
        yield ("sweeps", row["sweep"], row["setting"], row["metric"]), row["value"]


def shown_numbers(results: Results, system: str) -> dict[str, float]:
    """The numbers that one would sort runs by. The tables, which are artifacts, have the rest."""
    analyses = {levels: value for levels, value in _analyses(results, system) if value is not None}
    return _shown_scores(_scores(results.score_rows, system)) | named(analyses)


def table_numbers(results: Results, system: str) -> Iterator[tuple[str, float]]:
    """Each number of the tables, as `table/what its row is about/column`. Runs that an earlier
    release stored have them all. MLflow cannot remove a key, so there they must be kept right."""
    for table in set(results.study["tables"]) - {"scores"}:
        labels, columns, _ = COLUMNS[table]
        for row in results.table(table, system=system):
            about = [row[label] for label in labels if label != "system"]
            yield from ((safe_key(table, *about, c), row[c]) for c in columns if row[c] is not None)
