from collections import Counter

import pytest
import torch
from lattices import on_meta

from natlab.ops.gleu import gleu


def counted(sample, reference, order):
    ours, theirs = (
        Counter(tuple(s[i : i + n]) for n in range(1, order + 1) for i in range(len(s) - n + 1))
        for s in (sample, reference)
    )
    return 100 * (ours & theirs).total() / max(ours.total(), theirs.total(), 1)


def problem(width):
    """Few distinct ids, so that n-grams repeat and padding looks like text."""
    torch.manual_seed(0)
    samples, references = torch.randint(2, (2, 5, 20, width))
    sample_lengths, reference_lengths = torch.randint(width + 1, (2, 5, 20))
    return samples, sample_lengths, references, reference_lengths


@pytest.mark.parametrize(
    ("reference", "expected"), [([1, 2, 4], 50), ([1, 2, 3], 100), ([5] * 3, 0)]
)
def test_known_scores(reference, expected):
    three = torch.tensor([[3]])
    assert gleu(torch.tensor([[[1, 2, 3]]]), three, torch.tensor([[reference]]), three) == expected


@pytest.mark.parametrize(("width", "order"), [(12, 6), (12, 2), (3, 6), (0, 6)])
def test_scores_match_counted_ngrams(width, order):
    arguments = problem(width)
    rows = zip(*(x.flatten(0, 1).tolist() for x in arguments), strict=True)
    expected = [counted(sample[:m], reference[:n], order) for sample, m, reference, n in rows]
    assert gleu(*arguments, order).flatten().tolist() == pytest.approx(expected)


def test_no_value_is_read():
    assert gleu(*on_meta(*problem(8))).shape == (5, 20)
