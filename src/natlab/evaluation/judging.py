"""Metrics that judge one sentence against one reference: COMET, BLEURT and GEMBA."""

from collections.abc import Callable, Sequence
from statistics import fmean

from natlab.data.sets import TextSet
from natlab.errors import UserError
from natlab.evaluation.cache import Segment
from natlab.evaluation.measure import Measured

# A score for each segment, or None where it has none, and a signature.
type SegmentScorer = Callable[[list[Segment]], tuple[Sequence[float | None], str]]


def segments_of(test: TextSet, lines: Sequence[str], use_reference: bool) -> list[list[Segment]]:
    """For each translation, a segment for each reference that is not blank on its line."""
    if len(lines) != len(test):
        raise UserError(f"{len(lines):,} translations for {len(test):,} sentences.")
    found = []
    for index, line in enumerate(lines):
        source = test.sources[index] if test.sources else None
        if use_reference:
            references = (column[index] for column in test.references)
            found.append([Segment(source, text, line) for text in references if text.strip()])
        else:
            found.append([Segment(source, None, line)] if source and source.strip() else [])
    return found


def judge_all(
    outputs: Sequence[tuple[TextSet, Sequence[str]]],
    judge: SegmentScorer,
    use_reference: bool = True,
) -> list[Measured]:
    """Each output's scores: a line's is the mean over its references. The judge is called once,
    so that a model loads once and equal sentences are judged once."""
    groups = [segments_of(test, lines, use_reference) for test, lines in outputs]
    segments = list(dict.fromkeys(s for group in groups for line in group for s in line))
    values, signature = judge(segments)
    scores = {s: value for s, value in zip(segments, values, strict=True) if value is not None}
    if segments and not scores:
        raise UserError(f"No answer of the judge held a score ({signature}). Try another model.")
    found = []
    for (test, _), group in zip(outputs, groups, strict=True):
        marks = ([scores[segment] for segment in line if segment in scores] for line in group)
        means = [fmean(line) if line else None for line in marks]
        counts = f"nrefs:{len(test.references) * use_reference}|missing:{means.count(None)}"
        found.append(Measured.of("mean", means, f"{signature}|{counts}"))
    return found
