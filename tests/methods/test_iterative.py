"""Iterative refinement, against `nat` and against plain loops."""

import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import FIRST_WORD, MASK
from natlab.objectives.refining import corrupted
from natlab.ops.shapes import interior


def test_one_pass_is_nat():
    model, nat = tiny.model("iterative", passes=1), tiny.model("nat")
    batch, sources = tiny.batch(tiny.pairs(6)), tiny.sentences(9)
    assert_close(model.loss(batch), nat.loss(batch))
    assert tiny.translate(model, sources, iterations=1) == tiny.translate(nat, sources)


def test_corruption_equals_a_loop_from_left_to_right():
    torch.manual_seed(0)
    rows = tiny.sentences(200, 0, 9)
    target = tiny.padded(rows)
    words = interior(torch.tensor([len(row) + 2 for row in rows]), target.shape[1])
    draws, strangers = torch.rand(target.shape), torch.randint(100, 200, target.shape)
    found = corrupted(target, words, draws, strangers, 0.6)
    for row, chances, others in zip(rows, draws[:, 1:], strangers[:, 1:].tolist(), strict=True):
        for at in range(len(row)):
            if chances[at] < 0.2:
                row[at] = others[at]
            elif chances[at] < 0.4 and at + 1 < len(row):
                row[at + 1] = row[at]
            elif chances[at] < 0.6 and at + 1 < len(row):
                row[at], row[at + 1] = row[at + 1], row[at]
    assert found.equal(tiny.padded(rows))


@pytest.mark.parametrize("sampled", [True, False])
def test_a_pass_reads_the_one_before_or_else_the_target(sampled):
    model = tiny.model("iterative", sampled=sampled, denoising=0.25, corruption=0.0)
    batch, other = tiny.batch([([7], [8, 9, 10])] * 400), FIRST_WORD + 11
    hidden = 50 * model.embedding.weight[other].expand(400, 5, -1)
    draft = model.objective.next_draft(model, batch, hidden, interior(batch.lengths, 5), 1)
    clean = (draft == batch.target).all(1)
    assert 70 < clean.sum() < 130
    assert (draft[~clean] == tiny.padded([[other] * 3])).all()


@torch.no_grad()
def test_stopping_at_a_fixed_point_changes_no_output():
    model, expected = tiny.restless("iterative", tiny.VOCABULARY).double(), []
    sources = tiny.sentences(8)
    for source in sources:
        memory = model.encode(tiny.padded([source]))
        draft = tiny.padded([[MASK] * (int(model.length.likeliest(memory, 1)) - 2)])
        for _ in range(10):
            logits = tiny.logits(model, model.read(draft, memory))[:, 1:-1, model.embedding.words]
            draft[:, 1:-1] = logits.argmax(-1) + FIRST_WORD
        expected.append(draft[0, 1:-1].tolist())
    assert tiny.translate(model, sources, length_beam=1) == expected
    assert tiny.translate(model, sources, length_beam=1, iterations=1) != expected
