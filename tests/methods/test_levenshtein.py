"""The Levenshtein Transformer, against listed subsequences and an expert in place of its heads."""

from itertools import combinations, product

import pytest
import tiny
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, MASK, PAD
from natlab.objectives.editing import Gaps, realigned
from natlab.objectives.filling import some_words
from natlab.ops.edits import capped, common_places, edited

A, B, C = SYMBOLS = range(FIRST_WORD, FIRST_WORD + 3)


def strings(longest):
    return [row for size in range(longest + 1) for row in product(SYMBOLS, repeat=size)]


def subsequences(row):
    return {part for size in range(len(row) + 1) for part in combinations(row, size)}


@pytest.mark.parametrize("longest", [4, pytest.param(6, marks=pytest.mark.slow)])
def test_the_expert_keeps_a_longest_common_subsequence(longest):
    rows = strings(longest)
    parts, targets = list(map(subsequences, rows)), tiny.padded(rows)
    for draft, own in zip(targets, parts, strict=True):
        places = common_places(draft.expand_as(targets), targets)
        kept = places >= 0
        assert (kept.sum(1) - 2).tolist() == [max(map(len, own & other)) for other in parts]
        assert (targets.gather(1, places.clamp_min(0)) == draft)[kept].all()
        assert (places[:, 1:] > places.cummax(1).values[:, :-1])[kept[:, 1:]].all()


def test_of_equal_words_the_expert_keeps_the_first():
    places = common_places(tiny.padded([[A, A], [A], [A, B]]), tiny.padded([[A], [A, A], [B, A]]))
    assert places.tolist() == [[0, 1, -1, 2], [0, 1, 3, -1], [0, -1, 1, 3]]


def test_edits_move_tokens_and_stop_at_the_limit():
    tokens = tiny.padded([[A, B, C], [A]])
    counts = capped(torch.tensor([[2, 0, 0, 3, 0], [0, 1, 0, 0, 0]]), torch.tensor([3, -1]))
    assert edited(tokens, (tokens != PAD) & (tokens != B), counts, 8).tolist() == [
        [BOS, MASK, MASK, A, C, MASK, EOS, PAD],
        [BOS, A, EOS, PAD, PAD, PAD, PAD, PAD],
    ]


def expert(targets):
    """A network whose states are the draft's tokens, and whose heads know the targets."""
    model = tiny.model("levenshtein")

    def insertions(draft):
        places = common_places(draft, targets)
        return F.one_hot((places.roll(-1, 1) - places - 1).clamp_min(0), 256).float()

    model.read = lambda draft, *_: draft
    model.deletions = lambda draft: F.one_hot((common_places(draft, targets) < 0).long(), 2)
    model.insertions = insertions
    model.embedding.best = lambda draft, *_: (None, targets[:, : draft.shape[1]])
    return model


@torch.no_grad()
def test_with_the_expert_one_round_leads_from_any_draft_to_the_target():
    drafts, targets = zip(*product(strings(3), strings(3)[1:]), strict=True)
    model = expert(tiny.padded(targets))
    decode, expected = model.Decode(), list(map(list, targets))
    state = model.start(tiny.padded([[A]] * len(targets)), decode)
    assert model.finish(state, decode) == expected

    state = model.step(model.search.from_drafts(state, tiny.padded(drafts)), decode, 1)
    assert model.finish(state, decode) == expected
    assert state["done"].tolist() == [d == t for d, t in zip(drafts, targets, strict=True)]
    assert model.step(state, decode, 2)["done"].all()


def test_the_counts_of_the_gaps_restore_the_dropped_places():
    batch = tiny.batch([*tiny.pairs(30), ([], [])])
    dropped = some_words(tiny.model("levenshtein"), batch)
    gaps = Gaps.of(batch.target, dropped)
    restored = edited(gaps.draft, gaps.draft != PAD, gaps.missing, batch.target.shape[1])
    assert restored.equal(batch.target.masked_fill(dropped, MASK))


def test_a_drafts_words_take_the_earliest_places_that_they_can():
    for target in strings(5):
        flags = [[False, *row, False] for row in product([False, True], repeat=len(target))]
        targets = tiny.padded([target] * len(flags))
        for gone, found in zip(flags, realigned(targets, torch.tensor(flags)), strict=True):
            rest = iter(enumerate(targets[0].tolist()))
            draft = targets[0][~torch.tensor(gone)].tolist()
            earliest = [next(at for at, token in rest if token == word) for word in draft]
            assert (~found).nonzero()[:, 0].tolist() == earliest


def test_the_loss_is_three_cross_entropies():
    model, target = tiny.model("levenshtein"), [A, B, C, C + 1, C + 2]
    model.noise.key += 3
    batch = tiny.batch([([A, B], target)])
    memory, dropped = model.encode(batch.source), some_words(model, batch, 0)[0]
    assert 0 < dropped.sum() < len(target)
    whole, kept = batch.target[0], (~dropped).nonzero()[:, 0]

    def read(tokens):
        return model.read(tokens[None], memory)[0]

    hidden = read(whole[kept])
    logits = model.counter(torch.cat([hidden[:-1], hidden[1:]], 1))
    counting = F.cross_entropy(logits, kept.diff() - 1, label_smoothing=0.01)
    logits = tiny.logits(model, read(whole.masked_fill(dropped, MASK)))
    filling = F.cross_entropy(logits[dropped], whole[dropped], label_smoothing=0.1)
    guess = (logits[:, model.embedding.words].argmax(1) + FIRST_WORD).where(dropped, whole)
    wrong = common_places(guess[None], batch.target)[0] < 0
    deleting = F.cross_entropy(model.deleter(read(guess))[1:-1], wrong[1:-1].long())
    assert_close(model.loss(batch)["loss"], counting + filling + deleting)


@pytest.mark.parametrize("name", ["levenshtein", "insertion"])
def test_the_penalty_leads_from_one_insertion_to_the_length_limit(name):
    model, sources = tiny.model(name), tiny.sentences(5)
    longest = tiny.translate(model, sources, eos_penalty=1e4)
    assert list(map(len, longest)) == [model.shape.length_limit(len(s) + 2) - 2 for s in sources]
    shortest = tiny.translate(model, sources, eos_penalty=-1e4)
    assert all(shortest) and (name == "levenshtein" or set(map(len, shortest)) == {1})


def test_with_a_length_predictor_the_first_round_is_nats():
    model, nat = tiny.model("levenshtein", length_weight=0.1), tiny.model("nat")
    assert not nat.load_state_dict(model.state_dict(), strict=False).missing_keys
    sources = tiny.sentences(9)
    assert tiny.translate(model, sources, iterations=1) == tiny.translate(
        nat, sources, length_beam=1
    )
