"""CMLMC, against `cmlm` and against a plain loop over one sentence."""

import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import FIRST_WORD, MASK
from natlab.parts.layer import Context


def test_without_its_additions_the_loss_is_cmlms():
    model, cmlm = tiny.model("cmlmc", replaced=0.0), tiny.model("cmlm")
    assert not cmlm.load_state_dict(model.state_dict(), strict=False).missing_keys
    batch = tiny.batch(tiny.pairs(6))
    assert model.loss(batch)["loss"] != cmlm.loss(batch)["loss"]
    for layer in model.decoder.layers:
        layer["causal"].output.weight.data.zero_()
    assert_close(model.loss(batch), cmlm.loss(batch))


def test_the_second_attention_sees_nothing_later():
    layer = tiny.model("cmlmc").decoder.layers[0]
    assert list(layer) == ["attention", "causal", "cross", "feed_forward"]
    states = torch.randn(2, 6, 32, dtype=torch.float64)
    whole, start = (layer["causal"](part, Context()) for part in (states, states[:, :3]))
    assert_close(whole[:, :3], start)


def test_a_share_of_the_shown_words_is_replaced_by_a_first_pass_and_scored():
    model, drafts, scored = tiny.restless("cmlmc", tiny.VOCABULARY), [], []
    read, cross_entropy = model.read, model.embedding.cross_entropy
    model.read = lambda draft, *rest: drafts.append(draft) or read(draft, *rest)
    model.embedding.cross_entropy = lambda *given: scored.append(given[2]) or cross_entropy(*given)
    batch = tiny.batch([([7, 8], row) for row in tiny.sentences(40, 8, 20)])
    model.loss(batch)

    (first, blank, mixed), (masked, replaced) = drafts, scored
    shown = first >= FIRST_WORD
    assert masked.equal(first == MASK) and (blank == MASK).equal(shown | masked)
    assert not (replaced & ~shown).any() and replaced.sum(1).equal((shown.sum(1) * 3 + 9) // 10)
    logits = tiny.logits(model, read(blank, model.encode(batch.source)))[..., model.embedding.words]
    assert mixed.equal((logits.argmax(-1) + FIRST_WORD).where(replaced, first))


@torch.no_grad()
def test_each_pass_rewrites_every_word():
    model, expected = tiny.restless("cmlmc", tiny.VOCABULARY).double(), []
    sources = tiny.sentences(8)
    for source in sources:
        memory = model.encode(tiny.padded([source]))
        words = [MASK] * (int(model.length.likeliest(memory, 1)) - 2)
        for left in reversed(range(6)):
            logits = tiny.logits(model, model.read(tiny.padded([words]), memory))[0, 1:-1]
            scores, best = logits.log_softmax(-1)[:, model.embedding.words].max(-1)
            best += FIRST_WORD
            best[scores.argsort()[: len(words) * left // 6]] = MASK
            words = best.tolist()
        expected.append(words)
    assert tiny.translate(model, sources, length_beam=1, iterations=6) == expected
