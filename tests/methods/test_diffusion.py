"""Absorbing diffusion, against its stated rates, `nat` and a plain loop over one sentence."""

import math

import pytest
import tiny
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from natlab.data.vocabulary import FIRST_WORD, MASK


def test_a_step_masks_its_share_and_an_earlier_one_a_subset():
    model = tiny.model("diffusion", steps=4)
    views = model.objective.views(model, tiny.batch([([7], [8] * 20)] * 2000))
    for steps, masked in views:
        assert_close(steps.bincount() / 2000, torch.tensor([0] + [0.25] * 4), atol=0.04, rtol=0)
        for step in range(1, 5):
            assert abs(masked[steps == step].sum(1).float().mean() / 20 - step / 4) < 0.02
    (s, one), (t, other) = views
    assert not (one & ~other)[s < t].any() and not (other & ~one)[t < s].any()
    assert (one != other)[(s == t) & (s < 4)].any(1).float().mean() > 0.95


def test_the_loss_counts_a_noisier_step_for_less():
    model, batch, means = tiny.model("diffusion"), tiny.batch(tiny.pairs(6)), []
    model.steps["table"].data.normal_()
    for steps, masked in model.objective.views(model, batch):
        draft = batch.target.masked_fill(masked, MASK)
        logits = tiny.logits(model, model.read_at(steps, draft, model.encode(batch.source)))
        losses = F.cross_entropy(logits.mT, batch.target, reduction="none", label_smoothing=0.1)
        means.append((losses * (1 - (steps[:, None].double() - 1) / 50))[masked].mean())
    assert_close(model.loss(batch)["token_loss"], sum(means) / 2)


def test_one_iteration_is_nats_search():
    sources = tiny.sentences(9)
    expected = tiny.translate(tiny.model("nat"), sources)
    assert tiny.translate(tiny.model("diffusion"), sources, iterations=1) == expected


@pytest.mark.parametrize("remask", ["any", "fallen"])
@torch.no_grad()
def test_the_masks_follow_a_cosine(remask):
    model, expected = tiny.restless("diffusion", tiny.VOCABULARY).double(), []
    sources = tiny.sentences(8)
    for source in sources:
        memory = model.encode(tiny.padded([source]))
        size = int(model.length.likeliest(memory, 1)) - 2
        words, written = [MASK] * size, {}
        for done in range(6):
            before, after = (math.cos(math.pi * n / 12) + 1e-9 for n in (done, done + 1))
            hidden = model.read_at(torch.tensor([int(50 * before)]), tiny.padded([words]), memory)
            log_probs = tiny.logits(model, hidden)[0, 1:-1].log_softmax(-1)
            scores, best = log_probs[:, model.embedding.words].max(-1)
            for rank, at in enumerate(scores.argsort().tolist()):
                word, unsure = int(best[at]) + FIRST_WORD, rank < int(size * after)
                if words[at] == MASK and not unsure:
                    words[at], written[at] = word, scores[at]
                elif unsure and (
                    remask == "any" or (word == words[at] and scores[at] < written[at])
                ):
                    words[at] = MASK
            assert remask == "fallen" or words.count(MASK) == int(size * after)
        expected.append(words)
    assert tiny.translate(model, sources, length_beam=1, iterations=6, remask=remask) == expected
