"""Whatever the head drafts, the output is its AT's greedy one."""

import math
from dataclasses import replace

import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, PAD
from natlab.engine.decode import Searcher
from natlab.search.self_draft import SelfDraft

SOURCES = tiny.sentences(24, 1, 9, seed=3)


def on(judge, **options):
    plan = replace(tiny.blueprint("heads", **options), shape=judge.shape)
    model = replace(plan, parents={"judge": judge.blueprint}).build().double().eval()
    model.inherit({"judge": judge})
    return model


def searched(model, sources, **decode):
    outputs = Searcher(model, model.Decode(**decode), tiny.CPU, 16)(sources)
    return [out.ids for out in outputs], [out.details["at_passes"] for out in outputs]


def chain(model, source, words, length):
    """The logits of the `length` tokens after `words`, if each were drafted right."""
    memory, read = model.encode(tiny.padded([source])), torch.tensor([[BOS, *words]])
    context = model.head_context(model.head.read(memory.states), memory.real)
    start = len(words) - length + 1
    hidden = model.forced(memory, read)[:, start - 1, None] * (start > 0)
    for place in range(start, len(words) + 1):
        hidden = model.head(hidden, model.embedding(read[:, place, None]), context)
    return model.head.output(hidden)[0, 0]


@pytest.mark.parametrize("length", [1, 4])
def test_an_untrained_head_changes_no_word(half_trained, length):
    greedy = tiny.translate(half_trained, SOURCES, beam=1)
    assert searched(on(half_trained), SOURCES, draft_length=length)[0] == greedy


@pytest.mark.parametrize(
    "shape", [tiny.MODERN, {"norm": "post", "embeddings": "separate"}], ids=str
)
def test_other_judges_are_followed_to_their_length_limit(shape):
    judge = tiny.restless("at", tiny.VOCABULARY, shape).double()
    plan = tiny.blueprint("heads", {"decoder_layers": 1, "max_length": 64, **shape})
    # As training raises it, when the judge's loops are in the corpus.
    model = replace(plan, shape=replace(plan.shape, length_slack=16)).build().double().eval()
    model.inherit({"judge": judge})
    greedy = tiny.translate(judge, SOURCES, beam=1)
    assert any(len(row) == 2 * len(s) + 13 for row, s in zip(greedy, SOURCES, strict=True))
    assert searched(model, SOURCES)[0] == greedy


def test_a_perfect_head_takes_the_fewest_passes(half_trained, monkeypatch):
    source = SOURCES[0] + SOURCES[1]
    (greedy,) = tiny.translate(half_trained, [source], beam=1)

    def propose(self, network, state, length):
        return torch.tensor([(greedy + [PAD] * length)[state["written"] :][:length]])

    monkeypatch.setattr(SelfDraft, "propose", propose)
    found = searched(on(half_trained), [source], draft_length=2)
    assert len(greedy) > 3 and found == ([greedy], [math.ceil((len(greedy) + 1) / 3)])


@torch.no_grad()
def test_the_loss_is_that_of_each_chain_alone(half_trained):
    model, pairs = on(half_trained, depth=3, pieces=16), tiny.pairs(3)
    ids, means = [EOS, *range(FIRST_WORD + 3, FIRST_WORD + 18)], []
    model.head.ids.copy_(torch.tensor(ids))
    for length in (1, 2, 3):
        losses = [
            -chain(model, source, target[:place], length).log_softmax(0)[ids.index(token)]
            for source, target in pairs
            for place, token in enumerate(tiny.padded([target])[0, 1:].tolist())
            if place + 1 >= length and token in ids
        ]
        means.append(torch.stack(losses).mean())
    assert_close(model.loss(tiny.batch(pairs))["loss"], torch.stack(means).mean())


@torch.no_grad()
def test_the_search_drafts_the_chains_that_were_trained(half_trained):
    model, source = on(half_trained), SOURCES[0] + SOURCES[1]
    decode = model.Decode(draft_length=3)
    state = model.start(tiny.padded([source]), decode)
    while not state["done"]:
        words = state["tokens"][0, : state["written"]].tolist()
        draft = model.search.propose(model, state, 1)[0].tolist()
        assert draft == [chain(model, source, words, 1).argmax()]
        state = model.step(state, decode, 1)
    assert state["passes"] > 2


@pytest.mark.parametrize("joint", [False, True])
def test_training_saves_passes_and_moves_the_judge_only_if_joint(half_trained, joint, tmp_path):
    sources = [source for source, _ in tiny.pairs(60)]
    pairs = zip(sources, tiny.translate(half_trained, sources, beam=1), strict=True)
    plan, parents = tiny.blueprint("heads", joint=joint, ffn=64), {"judge": half_trained}
    options = {"updates": 50, "batch_tokens": 300, "lr": 1e-2, "validate_every": 50}
    model = tiny.trainer(tmp_path, plan, pairs, parents=parents, **options).run().double()
    own = tiny.model("at")
    own.load_state_dict({k: v for k, v in model.state_dict().items() if k in own.state_dict()})

    found, passes = searched(model, sources)
    assert found == tiny.translate(own, sources, beam=1)
    assert tiny.same_weights(own, half_trained) != joint
    assert sum(passes) < 0.5 * sum(len(row) + 1 for row in found)


def test_it_drafts_the_commonest_target_pieces(tmp_path):
    words = list(range(FIRST_WORD + 6, tiny.VOCABULARY))
    pairs = [([FIRST_WORD] * 9, words)] * 2 + [([FIRST_WORD], [FIRST_WORD + 1])]
    model = tiny.trainer(tmp_path, tiny.blueprint("heads", pieces=16), pairs).master
    assert model.head.ids.tolist() == [BOS, EOS, *words]
    assert torch.equal(model.head.output.weight, model.embedding.weight[[BOS, EOS, *words]])
    states = 10 * torch.linalg.pinv(model.head.output.weight).T[:, None]  # one for each output
    assert model.head.likeliest(states)[:, 0].tolist() == [BOS, EOS, *words]


def test_a_frozen_judge_has_no_dropout():
    model, batch = tiny.model("heads", {"dropout": 0.5}), tiny.batch(tiny.pairs(3))
    assert model.train().loss(batch) == model.eval().loss(batch)


def test_another_shape_than_the_judges_is_refused():
    plan = tiny.blueprint("heads")
    with pytest.raises(ValueError, match=r"model\.decoder_layers must be 2"):
        plan.method.check(replace(plan, shape=replace(plan.shape, decoder_layers=1)))
