from itertools import permutations

import numpy as np
import pytest

from natlab.data.sets import TextSet
from natlab.evaluation.judging import judge_all

SOURCES, LINES = ["eins", "zwei", "drei", ""], ["a", "b", "c", ""]
REFERENCES = [["x" * 10, "", "x" * 70, ""], ["x" * 30, "x" * 50, " ", ""], ["x" * 80, "", "", ""]]


def reference_length(segments):
    return [len(segment.reference) for segment in segments], "length"


@pytest.mark.parametrize("references", list(permutations(REFERENCES)))
def test_a_line_scores_the_mean_over_the_references_that_it_has(references):
    (found,) = judge_all([(TextSet(SOURCES, list(references)), LINES)], reference_length)
    np.testing.assert_array_equal(found.statistics[:, 0], [40, 50, 70, np.nan])
    assert found.over() == pytest.approx(160 / 3)
    assert found.signature == "length|nrefs:3|missing:1"


def test_a_judge_without_references_is_asked_once_about_each_translation():
    asked = []

    def judge(segments):
        asked.extend(segments)
        return [len(segment.source) for segment in segments], ""

    found = judge_all([(TextSet(SOURCES, REFERENCES), LINES)] * 2, judge, use_reference=False)
    assert asked == [("eins", None, "a"), ("zwei", None, "b"), ("drei", None, "c")]
    assert [measured.over() for measured in found] == [4, 4]
