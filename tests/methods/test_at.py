from itertools import product

import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD
from natlab.search.stepwise import begin, extend


@torch.no_grad()
def next_log_probs(model, source, prefix):
    """[len(prefix) + 1, vocab], by a full pass with no cache."""
    hidden = model.forced(model.encode(tiny.padded([source])), torch.tensor([[BOS, *prefix]]))
    return tiny.logits(model, hidden)[0].log_softmax(-1)


def plain_beam(model, source, width, alpha):
    """Beam search as its definition reads, one hypothesis at a time."""
    beam, finished, limit = [(0.0, [])], [], 2 * (len(source) + 2) + 10
    while beam and len(finished) < width:
        length, grown = len(beam[0][1]) + 1, []
        tokens = [EOS] * (length > 1) + list(range(FIRST_WORD, tiny.VOCABULARY)) * (length < limit)
        for score, words in beam:
            log_probs = next_log_probs(model, source, words)[-1].tolist()
            grown += [(score + log_probs[token], [*words, token]) for token in tokens]
        grown.sort(reverse=True)
        finished += [(s / length**alpha, w[:-1]) for s, w in grown[:width] if w[-1] == EOS]
        beam = [(s, w) for s, w in grown if w[-1] != EOS][:width]
    return max(finished)[1]


@pytest.mark.parametrize("width, alpha", [(1, 0.0), (2, 1.0), (5, 1.0), (5, 0.0), (4, 2.0)])
def test_cached_beam_equals_the_plain_definition(half_trained, width, alpha):
    sources = tiny.sentences(8, seed=3)
    expected = [plain_beam(half_trained, source, width, alpha) for source in sources]
    assert len(set(map(len, expected))) > 1
    assert tiny.translate(half_trained, sources, beam=width, length_penalty=alpha) == expected


def test_an_endless_hypothesis_stops_at_the_limit():
    model, source = tiny.model("at"), [7, 8]
    (found,) = tiny.translate(model, [source], beam=2)
    assert found == plain_beam(model, source, 2, 1.0) and len(found) == 2 * 4 + 10 - 1


@pytest.mark.parametrize("alpha", [0.0, 1.0, 3.0])
@torch.no_grad()
def test_unpruned_beam_equals_enumeration(alpha):
    model, source = tiny.model("at", vocabulary=FIRST_WORD + 3), [6, 8, 7]
    decode = model.Decode(beam=128, length_penalty=alpha)
    state = model.start(tiny.padded([source]), decode) | {"limits": torch.tensor([5])}
    for step in range(5):
        state = model.step(state, decode, step + 1)

    def score(words):
        return next_log_probs(model, source, words)[range(len(words) + 1), [*words, EOS]].sum()

    strings = [list(s) for n in range(1, 5) for s in product([6, 7, 8], repeat=n)]
    assert state["done"].all()
    assert model.finish(state, decode) == [
        max(strings, key=lambda s: score(s) / (len(s) + 1) ** alpha)
    ]


@pytest.mark.parametrize(
    "shape",
    [{}, {"norm": "post", "positions": "learned", "init": "normal"}, {"positions": "rotary"}],
)
@torch.no_grad()
def test_cached_states_equal_a_full_pass(shape):
    model = tiny.model("at", shape)
    memory = model.encode(tiny.padded(tiny.sentences(3)))
    state, read, cached = begin(model, memory, 1), [], []
    for step in range(6):
        read.append(state["last"])
        cached.append(model.next_states(state, step + 1))
        state = extend(model, state, cached[-1], 0.0)
    assert_close(torch.cat(cached, 1), model.forced(memory, torch.cat(read, 1)))


def test_a_token_changes_only_later_predictions():
    model = tiny.model("at")
    one, other = (next_log_probs(model, [7, 8], [9, token, 11]) for token in (10, 12))
    assert_close(one[:2], other[:2])
    assert not torch.allclose(one[2], other[2])


def test_loss_is_smoothed_cross_entropy():
    model, batch = tiny.model("at"), tiny.batch(tiny.pairs(4))
    logits = tiny.logits(model, model.forced(model.encode(batch.source), batch.target[:, :-1]))
    expected = torch.nn.functional.cross_entropy(
        logits.mT, batch.target[:, 1:], ignore_index=0, label_smoothing=0.1
    )
    assert_close(model.loss(batch)["loss"], expected)
