"""NAT, and the methods that share its network: GLAT, CMLM and MgMO."""

from itertools import groupby

import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, MASK
from natlab.objectives.glancing import Glancing
from natlab.objectives.reward import expected_reward
from natlab.ops.shapes import interior
from natlab.search.mask_predict import fill_and_remask


@torch.no_grad()
def predict(model, source, words):
    """Log-probabilities, [len(words), vocab], for one decoder input."""
    inputs = torch.tensor([[BOS, *words, EOS]])
    memory, visible = model.encode(tiny.padded([source])), torch.ones(1, 1, 1, dtype=torch.bool)
    hidden = model.decoder(model.embedding(inputs), visible, memory)
    return tiny.logits(model, hidden)[0, 1:-1].log_softmax(-1)


def plain_mask_predict(model, source, count, iterations):
    words, scores = [MASK] * count, [0.0] * count
    for iteration in range(1, iterations + 1):
        best = predict(model, source, words)[:, model.embedding.words].max(-1)
        for place in (place for place in range(count) if words[place] == MASK):
            words[place] = int(best.indices[place]) + model.embedding.words.start
            scores[place] = float(best.values[place])
        again = count * (iterations - iteration) // iterations
        for place in sorted(range(count), key=scores.__getitem__)[:again]:
            words[place] = MASK
    return sum(scores) / count, words


@pytest.mark.parametrize("name, decode", [("nat", {}), ("cmlm", {"iterations": 1}), ("cmlm", {})])
def test_length_beam_is_the_best_of_separate_decodes(name, decode):
    model, sources, expected = tiny.model(name), tiny.sentences(4), []
    iterations = getattr(model.Decode(**decode), "iterations", 1)
    for source in sources:
        log_probs, lengths = model.length(model.encode(tiny.padded([source])))
        ranked = lengths[0, log_probs[0].argsort(descending=True)].tolist()
        valid = [length for length in ranked if 3 <= length <= 2 * (len(source) + 2) + 10][:5]
        expected.append(max(plain_mask_predict(model, source, n - 2, iterations) for n in valid)[1])
    assert tiny.translate(model, sources, **decode) == expected


def test_repeats_stay_unless_merged():
    model, sources = tiny.model("nat"), tiny.sentences(5)
    plain, merged = (
        tiny.translate(model, sources),
        tiny.translate(model, sources, merge_repeats=True),
    )
    assert merged != plain
    assert merged == [[token for token, _ in groupby(row)] for row in plain]


def test_the_decoder_sees_later_positions():
    model = tiny.model("nat")
    assert not torch.allclose(predict(model, [7], [MASK, 8])[0], predict(model, [7], [MASK, 9])[0])


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_glancing_at_nothing_is_the_plain_loss(dtype):
    results = []
    for name, options in [("nat", {}), ("glat", {"glance_start": 0, "glance_end": 0})]:
        model = tiny.model(name, {"dropout": 0.3}, length_weight=0.1, **options).to(dtype).train()
        loss = model.loss(tiny.batch(tiny.pairs(6)))["loss"]
        results.append((loss, torch.autograd.grad(loss, list(model.parameters()))))
    assert_close(*results)


@pytest.mark.parametrize("name", ["glat", "ctc", "dat"])
def test_both_passes_share_their_dropout_and_updates_do_not(name):
    model = tiny.model(name, {"dropout": 0.3}, glance_start=1e-9, glance_end=0).train()
    passes = []
    model.decoder.register_forward_hook(lambda module, given, hidden: passes.append(hidden))
    for key in (1, 2):
        model.noise.begin(torch.tensor(key), torch.tensor(0), 4)
        model.loss(tiny.batch(tiny.pairs(4)))
    assert_close(passes[0], passes[1])
    assert not torch.allclose(passes[1], passes[3])


def test_each_pass_has_its_own_dropout_and_a_new_loss_repeats_them():
    model, batch = tiny.model("nat", {"dropout": 0.3}).train(), tiny.batch(tiny.pairs(4))
    passes = []
    for _ in range(2):
        model.noise.begin(torch.tensor(1), torch.tensor(0), 4)
        memory = model.encode(batch.source)
        passes.append([model.read(batch.target, memory) for _ in range(2)])
    assert_close(*passes)
    assert not torch.allclose(*passes[0])


def test_hints_number_ratio_times_errors_and_fall_anywhere():
    model, batch = tiny.model("glat"), tiny.batch([([7, 8], list(range(7, 17)))] * 200)
    memory, guess = model.encode(batch.source), batch.target.clone()
    inputs = model.inputs(batch.source, batch.lengths[:, None], 12)
    model.embedding.best = lambda hidden, wanted: (None, guess)
    assert not model.objective.hints(model, batch, inputs, memory).any()

    guess[:, 1:6] = 20
    hints = model.objective.hints(model, batch, inputs, memory)
    assert (hints.sum(1) == 2).all()  # floor(0.5 * 5)
    assert hints.any(0).tolist() == [False, *[True] * 10, False]


def test_the_glancing_ratio_falls_and_then_holds():
    schedule = Glancing(glance_start=0.5, glance_end=0.1, glance_until=0.5)
    assert_close(
        schedule.ratio(torch.tensor([0, 0.25, 0.5, 1])), torch.tensor([0.5, 0.3, 0.1, 0.1])
    )


def test_cmlm_masks_one_to_all_words_evenly():
    model, batch = tiny.model("cmlm"), tiny.batch([([7], [7, 8, 9, 10])] * 2000)
    _, masked = model.objective.inputs(model, batch, None)
    assert not masked[:, [0, 5]].any()
    assert_close(masked.sum(1).bincount() / 2000, torch.tensor([0, *[0.25] * 4]), atol=0.04, rtol=0)


@pytest.mark.parametrize("count", range(1, 13))
def test_mask_predict_leaves_no_mask(count):
    drafts, words = (
        torch.tensor([[BOS, *[MASK] * count, EOS]]),
        interior(torch.tensor([count + 2]), count + 2),
    )
    scores, guess, masks = (
        torch.zeros(drafts.shape),
        (-torch.rand(drafts.shape), torch.full_like(drafts, 9)),
        [],
    )
    for iteration in torch.arange(1, 11):
        drafts, scores = fill_and_remask(drafts, scores, words, guess, iteration, 10)
        masks.append(int((drafts == MASK).sum()))
    assert drafts.tolist() == [[BOS, *[9] * count, EOS]]
    assert count != 4 or masks == [3, 3, 2, 2, 2, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("rewards", [[10.0, 50.0, 90.0], [30.0, 30.0, 30.0], [70.0]])
def test_mgmo_reward_derivative(rewards):
    rewards = torch.tensor([rewards], dtype=torch.float64)
    log_probs = (-40 * torch.rand_like(rewards)).requires_grad_()
    (-expected_reward(log_probs, rewards, 0.005)).sum().backward()
    q = (0.005 * log_probs.detach()).softmax(-1)
    assert_close(log_probs.grad, -0.005 * q * (rewards - (q * rewards).sum()))


def test_mgmo_samples_come_from_their_own_length():
    model, examples = tiny.model("mgmo"), tiny.pairs(3)
    batch = tiny.batch(examples)
    memory = model.encode(batch.source)
    lengths, _ = model.objective.sample_lengths(model, memory, batch.lengths)
    tokens, log_probs = model.objective.sample_words(
        model, batch, memory, lengths, batch.target.shape[1] + 3
    )
    assert ((lengths - batch.lengths[:, None]).abs() <= 2).all() and lengths.min() >= 3
    for row, (source, _) in enumerate(examples):
        for sample, count in enumerate((lengths[row] - 2).tolist()):
            words = predict(model, source, [MASK] * count)[:, model.embedding.words].log_softmax(-1)
            expected = words[range(count), tokens[row, sample, 1 : count + 1] - FIRST_WORD]
            assert_close(log_probs[row, sample, 1 : count + 1], expected)


def test_mgmo_gains_nothing_from_ids_that_it_cannot_sample():
    model = tiny.model("mgmo")
    model.loss(tiny.batch(tiny.pairs(3)))["loss"].backward()
    assert not model.embedding.weight.grad[tiny.VOCABULARY :].any()


def test_mgmo_scores_most_samples_whole_and_every_overhang():
    true = torch.full((100,), 22)
    lengths = torch.tensor([22, 19, 25] * 10).expand(100, -1)
    model = tiny.model("mgmo")
    scored = model.objective.scored_positions(model, true, lengths, 26)
    assert scored[:, 1::3, 18:21].all() and scored[:, 2::3, 21:24].all()
    assert scored[:, ::3, 1:21].all(-1).float().mean() == pytest.approx(7 / 8, abs=0.03)
