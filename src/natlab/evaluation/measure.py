"""A metric's result, as statistics that add up over sentences.

Any subset or resample of a test set is scored by summing rows, so significance, length buckets and
the sentence browser serve every metric alike.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from natlab.errors import UserError
from natlab.evaluation.formulas import bleu, chrf
from natlab.files import check_format, replacing

FORMAT = 1
Kind = Literal["bleu", "chrf", "mean", "sum"]
type Key = tuple[str, str, str]  # system, test, metric
LOWER = "better:lower"  # in the signature of a user's metric


@cache
def _sacrebleu(kind: Kind) -> Any:
    from sacrebleu.metrics import BLEU, CHRF

    return BLEU(tokenize="none") if kind == "bleu" else CHRF()


@dataclass(frozen=True)
class Measured:
    kind: Kind
    statistics: np.ndarray  # [rows, numbers]; a row of NaN has no score
    signature: str

    @classmethod
    def of(cls, kind: Kind, values: Sequence[float | None], signature: str) -> "Measured":
        """From one number a row; None is missing, and never counts as 0."""
        column = np.array([np.nan if value is None else value for value in values], dtype=float)
        return cls(kind, np.stack([column, column * 0 + 1], 1), signature)

    @property
    def present(self) -> np.ndarray:  # [rows]
        return ~np.isnan(self.statistics[:, 0])

    def from_sums(self, sums: np.ndarray) -> np.ndarray:  # [samples, numbers] -> [samples]
        if self.kind in ("mean", "sum"):
            return sums[:, 0] / sums[:, 1] if self.kind == "mean" else sums[:, 0]
        if len(sums) == 1:  # a score that is reported is sacreBLEU's own, to the last bit
            return np.array([_sacrebleu(self.kind)._compute_score_from_stats(*sums.tolist()).score])
        return bleu(sums) if self.kind == "bleu" else chrf(sums)

    def over(self, rows: np.ndarray | bool = True) -> float | None:
        """The score of the rows marked True; None if none of them has one."""
        chosen = self.statistics[self.present & rows]
        return float(self.from_sums(chosen.sum(0, keepdims=True))[0]) if len(chosen) else None


def lower_is_better(metric: str, measures: Mapping[Key, Measured]) -> bool:
    """natlab's own metrics are known by name. A user's says so in its signature."""
    signature = next((found.signature for key, found in measures.items() if key[2] == metric), "")
    return metric.startswith(("repeat_", "cter_", "mqm")) or LOWER in signature.split("|")


def save_measures(path: Path, measures: Mapping[Key, Measured]) -> None:
    index = [[*key, found.kind, found.signature] for key, found in measures.items()]
    arrays = [found.statistics for found in measures.values()]
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, *arrays, index=json.dumps({"format": FORMAT, "index": index}))


def load_measures(paths: Iterable[Path]) -> dict[Key, Measured]:
    measures: dict[Key, Measured] = {}
    for path in paths:
        with np.load(path) as file:
            stored = json.loads(str(file["index"]))
            check_format(stored["format"], FORMAT, path)
            for number, (system, test, metric, kind, signature) in enumerate(stored["index"]):
                found = Measured(kind, file[f"arr_{number}"], signature)
                if measures.setdefault((system, test, metric), found).signature != signature:
                    raise UserError(
                        f"'{metric}' names both a metric and a number that the method of {system} "
                        "reports. Rename the metric's file."
                    )
    return measures


def score_rows(
    measures: Mapping[Key, Measured], order: Sequence[Sequence[str]] | None = None
) -> list[tuple[str, str, str, float, str]]:
    """The rows of scores.tsv. `order` lists the pairs of system and test to give, in turn."""
    rows = [
        (*key, value, m.signature) for key, m in measures.items() if (value := m.over()) is not None
    ]
    if order is None:
        return rows
    rank = {(system, test): place for place, (system, test) in enumerate(order)}
    return sorted((row for row in rows if row[:2] in rank), key=lambda row: rank[row[:2]])
