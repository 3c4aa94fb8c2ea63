import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import BOS
from natlab.ops.residual import dropped
from natlab.ops.shapes import within
from natlab.parts.copy import SoftCopy, uniform_copy
from natlab.parts.noise import Noise


def test_uniform_copy_follows_its_formula():
    states, real = torch.arange(9.0)[None, :, None], within(torch.tensor([7]), 9)
    copied = uniform_copy(states, real, torch.tensor([[7, 4, 10]]), 10)[0, :, :, 0]
    assert copied[0, :7].tolist() == list(range(7))
    assert copied[1, :4].tolist() == [0, 2, 4, 6]
    assert copied[2].tolist() == [round(t * 6 / 9) for t in range(10)]


@torch.no_grad()
def test_soft_copy_ignores_padding_and_sharpens_into_uniform_copy():
    copy, real, lengths = SoftCopy(), within(torch.tensor([7, 4]), 9), torch.tensor([[10], [6]])
    weights, states = copy.weights(real, lengths, 10), torch.randn(2, 9, 3)
    assert_close(weights.sum(-1), torch.ones(2, 1, 10))
    assert not weights[1, ..., 4:].any()
    copy.log_temperature.fill_(-9)
    assert_close(copy(states, real, lengths, 10), uniform_copy(states, real, lengths, 10))


def test_noise_is_uniform_and_independent_across_keys_places_and_neighbours():
    noise = Noise()
    first, elsewhere = noise.uniform("a", (300, 300)), noise.uniform("b", (300, 300))
    assert torch.equal(noise.uniform("a", (20, 30)), first[:20, :30])
    noise.key += 1
    draws = [first, elsewhere, noise.uniform("a", (300, 300)), first.roll(1, 0), first.roll(1, 1)]
    assert_close(torch.stack(draws).flatten(1).corrcoef(), torch.eye(5), atol=0.015, rtol=0)
    assert_close(first.histc(10, 0, 1) / 90000, torch.full((10,), 0.1), atol=0.005, rtol=0)


def test_dropout_drops_each_unit_at_its_rate_and_keeps_the_mean():
    ones = torch.ones(200, 100, 16)
    one, other = (dropped(ones, *dropout) for dropout in Noise().dropouts("a", ones, 0.3, 2))
    assert_close((one == 0).float().mean((0, 1)), torch.full((16,), 0.3), atol=0.015, rtol=0)
    assert float(one.mean()) == pytest.approx(1, abs=0.01)
    assert float(((one == 0) & (other == 0)).float().mean()) == pytest.approx(0.09, abs=0.005)


def test_a_gpu_attends_with_aligned_masks_and_causally_with_none(monkeypatch):
    seen, attention = [], torch.nn.functional.scaled_dot_product_attention

    def noting(query, key, value, bias=None, is_causal=False):
        seen.append("causal" if is_causal else {stride % 8 for stride in bias.stride()[:-1]})
        return attention(query, key, value, bias, is_causal=is_causal)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", noting)
    batch = tiny.batch([([7, 8, 9], [6]), ([7], [9, 8, 7, 6])])
    tiny.model("at").to("meta").loss(type(batch)(*(part.to("meta") for part in batch)))
    assert seen == [{0}, "causal", {0}, "causal", {0}]


FOREIGN = {"embeddings": "separate", "source_bos": False, "lengths": "absolute"}


@pytest.mark.parametrize("name", [name for name in tiny.TRAINED if name != "arf"])
def test_any_method_takes_the_settings_of_imported_models(name):
    options = {"joint": True} if name == "heads" else {}  # or its encoder would be frozen
    network, pairs = tiny.model(name, FOREIGN, **options), tiny.pairs(3)
    network.loss(tiny.batch(pairs))["loss"].backward()
    by_source = network.embedding.source_table.grad.abs().sum(1)
    assert by_source[pairs[0][0]].all()
    # Fertility's decoder reads copies of the source, which begin with a BOS of their own.
    assert bool(by_source[BOS]) == (name == "fertility")
    assert network.encode(tiny.padded([[7, 8]])).states.shape[1] == 3
    sources, quick = [source for source, _ in pairs], network.quick_decode
    alone = tiny.translate(network, sources, 1, **quick)
    assert tiny.translate(network, sources, **quick) == alone


def test_a_judge_that_reads_no_bos_verifies_drafts_to_its_own_greedy_output():
    judge, sources = tiny.restless("at", tiny.VOCABULARY, FOREIGN).double(), tiny.sentences(4)
    parents = {role: tiny.model(name) for role, name in tiny.parents_of("verify").items()}
    network = tiny.assembled("verify", **parents | {"judge": judge})
    assert tiny.translate(network, sources) == tiny.translate(judge, sources, beam=1)
