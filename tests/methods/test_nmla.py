"""NMLA's expectations, against a list of every alignment."""

from collections import Counter
from itertools import groupby, pairwise, product

import pytest
import tiny
import torch

from natlab.data.vocabulary import BLANK, BOS, EOS, FIRST_WORD
from natlab.ops.fuzzy import collapsed_bigrams
from natlab.ops.shapes import within

A, B, C = range(FIRST_WORD, FIRST_WORD + 3)


def listed(probabilities):  # [frame, vocab] -> expected bigram counts, and expected words
    counts, length = Counter(), 0.0
    for path in product([BLANK, A, B, C], repeat=len(probabilities)):
        chance = float(probabilities[range(len(path)), path].prod())
        words = [token for token, _ in groupby(path) if token != BLANK]
        length += chance * len(words)
        for bigram in pairwise([BOS, *words, EOS]):
            counts[bigram] += chance
    return counts, length


def frames(batch, count):
    torch.manual_seed(0)
    logits = torch.randn(batch, count, C + 1, dtype=torch.float64)
    return logits.masked_fill(torch.arange(C + 1) < BLANK, -torch.inf).softmax(-1)


def test_expected_counts_and_length_equal_enumeration():
    targets, sizes = [[A, B, A, B], [A, A, C], [B], []], [5, 4, 2, 3]
    probabilities, target = frames(4, 5), tiny.padded(targets)
    lengths = torch.tensor([len(words) + 2 for words in targets])
    counts, words = collapsed_bigrams(
        probabilities, within(torch.tensor(sizes), 5), target, lengths
    )
    for row, (reference, size) in enumerate(zip(targets, sizes, strict=True)):
        expected, length = listed(probabilities[row, :size])
        wanted = [expected[bigram] for bigram in pairwise([BOS, *reference, EOS])]
        assert counts[row, : len(wanted)].tolist() == pytest.approx(wanted)
        assert float(words[row]) == pytest.approx(length)


@pytest.mark.parametrize(
    "spelt, f1",
    [([A, BLANK, B, B, A, B], 1), ([A, B, A, B, A, B], 10 / 12), ([BLANK, C, C, C, C, C], 0)],
)
def test_sure_frames_get_the_plain_f1(spelt, f1):
    model, batch = tiny.model("nmla"), tiny.batch([([A, B], [A, B, A, B])])
    with torch.no_grad():
        model.embedding.weight.copy_(torch.eye(64, 32))
        hidden = 200 * model.embedding.weight[torch.tensor([spelt])]
        found = model.objective.overlap(model, batch, hidden, torch.ones(1, 6, dtype=torch.bool))
    assert float(found) == pytest.approx(f1, abs=1e-9)
