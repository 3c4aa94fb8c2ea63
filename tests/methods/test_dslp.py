"""DSLP, as an option of the methods that have it."""

import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import BLANK, PAD
from natlab.ops.shapes import interior

every_method = pytest.mark.parametrize("name", ["nat", "glat", "cmlm", "ctc"])


def passing_through(name, shape=None, **options):
    """With DSLP but no feedback, and the same weights without DSLP."""
    model, base = tiny.model(name, shape, dslp=True, mixed=0, **options), tiny.model(name, shape)
    assert not base.load_state_dict(model.state_dict(), strict=False).missing_keys
    for mixer in model.decoder.mixers:
        torch.nn.init.eye_(mixer.weight)
    return model, base


@every_method
@pytest.mark.parametrize("norm", ["pre", "post"])
def test_without_feedback_the_last_layer_is_the_base_models(name, norm):
    model, base = passing_through(name, {"norm": norm, "decoder_layers": 3, "source_inputs": True})
    batch = tiny.batch(tiny.pairs(4))
    assert_close(*(m.read(batch.target, m.encode(batch.source)) for m in (model, base)))


@pytest.mark.parametrize("name", ["nat", "cmlm", "ctc"])
def test_the_loss_is_the_mean_of_each_layers_own(name):
    plain = {"glance_start": 0, "glance_end": 0} if name == "ctc" else {}
    (model, _), batch, losses = passing_through(name, **plain), tiny.batch(tiny.pairs(4)), []
    for layers in (1, 2):
        cut = tiny.model(name, {"decoder_layers": layers}, **plain)
        assert not cut.load_state_dict(model.state_dict(), strict=False).missing_keys
        losses.append(cut.loss(batch)["loss"])
    assert_close(model.loss(batch)["loss"], sum(losses) / 2)


@pytest.mark.parametrize("name", ["nat", "ctc"])
@torch.no_grad()
def test_a_layer_reads_the_best_tokens_of_the_one_before(name):
    model, batch = tiny.model(name, dslp=True), tiny.batch(tiny.pairs(4))
    model.embedding.weight[BLANK] *= 4
    read, words = [], interior(batch.lengths, batch.target.shape[1])
    model.decoder.mixers[0].register_forward_pre_hook(lambda _, given: read.append(given[0]))
    inputs, memory = torch.randn(*words.shape, 32).double(), model.encode(batch.source)
    first, _ = model.decoder.predictions(inputs, batch.target != PAD, memory)
    lowest = model.first_output
    best = tiny.logits(model, first)[..., lowest : tiny.VOCABULARY].argmax(-1) + lowest
    assert_close(read[0][..., 32:][words], model.embedding(best)[words])
    assert (best[words] == BLANK).any() == (name == "ctc")


@pytest.mark.parametrize("name", ["nat", "ctc"])
@pytest.mark.parametrize("mixed", [0, 0.3])
@torch.no_grad()
def test_only_mixed_training_shows_the_reference(name, mixed):
    plain = {"glance_start": 0, "glance_end": 0} if name == "ctc" else {}
    model, pairs, last = tiny.model(name, dslp=True, mixed=mixed, **plain), tiny.pairs(8), []
    model.decoder.register_forward_hook(lambda *given: last.append(given[2]))
    model.loss(tiny.batch(pairs))
    states = last[-1]
    model.loss(tiny.batch([(source, target[::-1]) for source, target in pairs]))
    assert torch.equal(states, last[-1]) == (not mixed)


@torch.no_grad()
def test_mixed_positions_are_three_in_ten_and_are_not_scored(monkeypatch):
    model, batch, seen = tiny.model("nat", dslp=True), tiny.batch(tiny.pairs(300)), {}
    predictions, entropy = model.decoder.predictions, model.embedding.cross_entropy
    monkeypatch.setattr(
        model.decoder, "predictions", lambda *a, **k: seen.update(k) or predictions(*a, **k)
    )
    monkeypatch.setattr(
        model.embedding, "cross_entropy", lambda *a: seen.update(scored=a[2]) or entropy(*a)
    )
    model.loss(batch)
    shown, words = seen["truth"] != PAD, interior(batch.lengths, batch.target.shape[1])
    assert torch.equal(seen["truth"][shown], batch.target[shown])
    assert torch.equal(seen["scored"], words & ~shown)
    assert float(shown.sum() / words.sum()) == pytest.approx(0.3, abs=0.04)


@pytest.mark.slow
def test_its_search_is_compiled(captions):
    sources, size = captions
    model = tiny.restless("ctc", size, {"decoder_layers": 2}, dslp=True)
    expected, searcher = tiny.translate(model, sources), tiny.compiled(model, 16)
    assert sum(o.ids != row for o, row in zip(searcher(sources), expected, strict=True)) <= 1
    assert searcher.route.name == "ONNX Runtime"
