import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import BOS
from natlab.engine.decode import Searcher

FUSIONS = ["merge", "weight", "atten"]
TARGET = [9, 10, 11, 12, 13, 14]


@torch.no_grad()
def forced(model, target=TARGET):
    """The AT's states and the NAT's, for one pair in training."""
    source = tiny.padded([[7, 8, 9, 10]])
    memory, width = model.encode(source), len(target) + 1
    prefix = model.forced_prefix(memory, torch.tensor([[BOS, *target]]))
    return prefix.states[0], model.states(source, memory, prefix, torch.tensor([width]), width)[0]


def changed(place):
    return [20 if index == place else token for index, token in enumerate(TARGET, 1)]


@pytest.mark.parametrize("fusion", FUSIONS)
def test_with_no_prefix_every_fusion_is_soft_copy_alone(fusion):
    model = tiny.model("arf", k=0, fusion=fusion)
    memory = model.encode(tiny.padded([[7, 8, 9, 10]]))
    copied = model.copy(memory.states, memory.real, torch.tensor([[7]]), 7)[:, 0]
    expected = model.decoder(model.norm(copied), torch.ones(1, 1, 7, dtype=torch.bool), memory)
    assert_close(forced(model)[1], expected[0])


def test_weight_of_one_is_merge():
    assert_close(forced(tiny.model("arf", weight=1)), forced(tiny.model("arf", fusion="merge")))


@pytest.mark.parametrize("inputs", ["hidden", "embeddings"])
@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("leak_free", [False, True])
def test_what_a_gold_token_can_reach(fusion, inputs, leak_free):
    model = tiny.model("arf", k=4, fusion=fusion, inputs=inputs, leak_free=leak_free)
    states, hidden = forced(model)
    for place in range(1, 7):
        other_states, other_hidden = forced(model, changed(place))
        assert_close(other_states[:place], states[:place])
        if place >= 4:
            assert_close(other_hidden, hidden)
        else:
            assert torch.allclose(other_hidden[:place], hidden[:place]) == leak_free


@torch.no_grad()
def test_forcing_the_ats_own_output_gives_the_inference_states():
    model = tiny.model("arf", k=6)
    memory = model.encode(tiny.padded(tiny.sentences(3)))
    free, _ = model.free_prefix(memory)
    assert_close(model.forced_prefix(memory, free.read), free)


def test_atten_copies_only_what_the_at_has_not_looked_at():
    model = tiny.model("arf", k=3, fusion="atten")
    source = tiny.padded([[7, 8, 9, 10]])
    memory = model.encode(source)
    prefix = model.forced_prefix(memory, torch.tensor([[BOS, 9, 10, 11]]))
    prefix = prefix._replace(attended=torch.tensor([[1, 5, 3, 2]]))  # EOS stays; step 4 is past k
    left = memory.states[:, [0, 2, 4, 5]]
    rest = model.copy(left, torch.ones(1, 4, dtype=torch.bool), torch.tensor([[5]]), 5)[:, 0]
    expected = model.norm(torch.cat([prefix.states[:, :3], rest], 1))
    assert_close(model.fuse(source, memory, prefix, torch.tensor([8]), 8), expected)


def test_large_k_with_bypass_is_greedy_at_and_small_k_outgrows_it(half_trained):
    at, sources = half_trained, tiny.sentences(12, seed=2)
    greedy = tiny.translate(at, sources, beam=1)
    large, small = tiny.model("arf", k=100), tiny.model("arf", k=4)
    for model in (large, small):
        model.inherit({"prefix": at})
    assert torch.equal(small.embedding.weight, at.embedding.weight)
    assert tiny.translate(large, sources, bypass=True) == greedy

    outputs = Searcher(small, small.Decode(merge_repeats=False), tiny.CPU)(sources)
    assert {len(row) < 4 for row in greedy} == {True, False}
    for output, row in zip(outputs, greedy, strict=True):
        assert output.details == {"prefix_finished": 100.0 * (len(row) < 4)}
        assert len(output.ids) == len(row) if len(row) < 4 else len(output.ids) >= 4
