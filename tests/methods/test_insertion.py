"""The Insertion Transformer, against a loss written gap by gap and a model that knows the text."""

from itertools import pairwise

import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import BLANK, FIRST_WORD, PAD
from natlab.objectives.filling import some_words


@pytest.mark.parametrize("tau", [None, 0.5, 2.0])
def test_each_gap_is_scored_on_the_words_that_it_lacks(tau):
    model, losses, sizes = tiny.model("insertion", tau=tau), [], set()
    batch = tiny.batch([*tiny.pairs(12), ([7], [8, 8, 9, 8, 8, 8, 9])])
    for source, target, dropped in zip(*batch[:2], some_words(model, batch, 0), strict=True):
        kept = (~dropped & (target != PAD)).nonzero()[:, 0]
        hidden = model.read(target[None, kept], model.encode(source[None]))[0]
        gaps = model.joiner(torch.cat([hidden[:-1], hidden[1:]], 1))
        own = []
        for logits, (left, right) in zip(tiny.logits(model, gaps), pairwise(kept), strict=True):
            words, scores = target[left + 1 : right].tolist() or [BLANK], logits.log_softmax(0)
            distances = (torch.arange(len(words)) - (len(words) - 1) / 2).abs()
            weights = (-distances / (tau or torch.inf)).softmax(0)
            own.append(-0.9 * (weights * scores[words]).sum() - 0.1 * scores.mean())
            sizes.add(int(right - left - 1))
        losses.append(torch.stack(own).mean())
    assert sizes >= {0, 1, 2, 3}
    assert_close(model.loss(batch)["loss"], torch.stack(losses).mean(), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 7, 8, 15, 16])
@torch.no_grad()
def test_choosing_the_middle_word_takes_logarithmically_many_passes(size):
    model, text = tiny.model("insertion"), list(range(FIRST_WORD, FIRST_WORD + size))

    def middles(draft, *_, **__):
        places = draft.clone()
        places[:, 0], places[:, -1] = text[0] - 1, text[-1] + 1
        right = places.roll(-1, 1)
        lacking = (right - places > 1).float()
        return torch.stack([lacking, 1 - lacking], -1), ((places + right) // 2)[..., None]

    model.read, model.gaps = lambda draft, *_: draft, lambda draft: draft
    model.embedding.likeliest, decode = middles, model.Decode()
    state = model.start(tiny.padded([text]), decode)
    while not state["done"]:
        state = model.step(state, decode, 16)
    assert model.finish(state, decode) == [text]
    assert model.details(state, decode) == [{"rounds": size.bit_length() + 1}]
