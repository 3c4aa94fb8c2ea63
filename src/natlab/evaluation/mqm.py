"""MQM (Freitag et al., 2021): people mark errors, and each error has a weight. Lower is better."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

NO_ERROR = "No error"
NON_TRANSLATION = "Non-translation"
PUNCTUATION = "Fluency/Punctuation"
# The categories of Li et al. (2024), with what annotators are told about each.
CATEGORIES = {
    "Accuracy/Addition": "Says something that the source does not, or repeats itself.",
    "Accuracy/Omission": "Leaves out something that the source says.",
    "Accuracy/Mistranslation": "Gets the meaning of the source wrong.",
    "Accuracy/Untranslated text": "Keeps source text that should have been translated.",
    PUNCTUATION: "A mark is wrong, missing or needless.",
    "Fluency/Spelling": "A word is misspelt or wrongly capitalised.",
    "Fluency/Grammar": "Word forms, agreement or word order are wrong.",
    "Fluency/Register": "Too formal or too informal.",
    "Fluency/Inconsistency": "Treats the same thing in different ways.",
    "Fluency/Character encoding": "Characters are garbled.",
    NON_TRANSLATION: "Too garbled to list its errors. Always major; note nothing else.",
}
SEVERITIES = ("major", "minor")


class Annotation(NamedTuple):
    """One error, or the finding that there is none: category NO_ERROR and an empty severity."""

    system: str
    line: int  # from 0
    annotator: str
    category: str
    severity: str


@dataclass(frozen=True, kw_only=True)
class MqmWeights:
    non_translation: float = 25.0
    major: float = 5.0
    minor: float = 1.0
    minor_punctuation: float = 0.1  # Table 2 of Li et al. needs 1

    def __post_init__(self) -> None:
        for name, weight in asdict(self).items():
            if not 0 <= weight < float("inf"):
                raise ValueError(f"{name} must be a finite number, 0 or more, got {weight}")

    def of(self, category: str, severity: str) -> float:
        if severity == "major":
            return self.non_translation if category == NON_TRANSLATION else self.major
        if severity == "minor":
            return self.minor_punctuation if category == PUNCTUATION else self.minor
        return 0.0


def shares(annotations: Sequence[Annotation]) -> list[tuple[Annotation, float]]:
    """Each annotation, with one over the number of its segment's annotators."""
    judged = {(a.system, a.line, a.annotator) for a in annotations}
    annotators = Counter((system, line) for system, line, _ in judged)
    return [(a, 1 / annotators[a.system, a.line]) for a in annotations]


def segment_scores(
    annotations: Sequence[Annotation], weights: MqmWeights
) -> dict[str, dict[int, float]]:
    """By system and line, the summed weights averaged over annotators. Annotated lines only."""
    scores: dict[str, dict[int, float]] = {}
    for a, share in sorted(shares(annotations)):
        lines = scores.setdefault(a.system, {})
        lines[a.line] = lines.get(a.line, 0.0) + share * weights.of(a.category, a.severity)
    return scores


def error_table(annotations: Sequence[Annotation], weights: MqmWeights) -> list[dict[str, Any]]:
    """The kinds of error that occur. A system's `weighted` adds up as its segment scores do."""
    counts: dict[tuple[str, str, str], float] = defaultdict(float)
    for a, share in shares(annotations):
        if a.severity in SEVERITIES:
            counts[a.system, a.category, a.severity] += share
    return [
        {
            "system": system,
            "category": category,
            "severity": severity,
            "count": count,
            "weighted": count * weights.of(category, severity),
        }
        for (system, category, severity), count in sorted(counts.items())
    ]
