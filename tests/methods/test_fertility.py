"""Fertilities: where the true ones come from, and how they are copied and sampled."""

import random

import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import EOS, FIRST_WORD
from natlab.networks.fertile import FERTILITIES, fertile
from natlab.ops.shapes import interior
from natlab.search.fertilities import running_sums


def true_fertilities(model, pairs):
    batch = tiny.batch(pairs)
    words = interior(batch.lengths, batch.target.shape[1])
    return model.objective.counted(model.objective.links(model, batch), words)


def test_they_sum_to_the_targets_length_and_fall_on_words():
    pairs = [*tiny.pairs(20), ([], [7, 8]), ([7], []), ([7], [8] * 20)]
    counts = true_fertilities(tiny.model("fertility"), pairs)
    assert counts.sum(1).tolist() == [len(target) for _, target in pairs]
    assert not counts[~fertile(tiny.batch(pairs).source)].any()


def test_each_word_is_copied_so_many_times():
    model, sources, rng = tiny.model("fertility"), [[], *tiny.sentences(6)], random.Random(0)
    source = tiny.padded(sources)
    drawn = torch.tensor([rng.choices(range(4), k=source.shape[1]) for _ in sources])
    counts = torch.stack([torch.ones_like(drawn), drawn], 1) * fertile(source)[:, None]
    expected = tiny.padded(
        [
            [word for word, n in zip(words or [EOS], row[1:], strict=False) for _ in range(n)]
            for words, rows in zip(sources, counts.tolist(), strict=True)
            for row in rows
        ]
    )
    copied = model.copied(source, counts.cumsum(2), counts.sum(2) + 2, expected.shape[1])
    assert_close(copied, model.embedding(expected))
    assert_close(copied[2::2, : source.shape[1]], model.embedding(source[1:]))  # all ones


@pytest.mark.parametrize("kind, first", [("mean", [1, 3, 4, 6, 7]), ("argmax", [1, 2, 3, 4, 5])])
def test_the_first_candidate_is_fixed_and_the_others_follow_the_distribution(kind, first):
    model, chances = tiny.model("fertility"), torch.zeros(1, 24, FERTILITIES)
    chances[..., :4] = torch.tensor([0.1, 0.6, 0.1, 0.2])
    decode = model.Decode(fertilities=kind, candidates=128)
    ends = running_sums(model, chances, torch.ones(1, 24, dtype=torch.bool), decode)[0]
    assert ends[0, :5].tolist() == first
    sampled = ends[1:].diff(dim=1).flatten()
    assert_close(sampled.bincount() / len(sampled), chances[0, 0, :4], atol=0.03, rtol=0)


@pytest.mark.slow
def test_it_learns_which_words_double_and_which_vanish(tmp_path):
    def times(word):
        return {FIRST_WORD: 0, FIRST_WORD + 1: 2, FIRST_WORD + 2: 2}.get(word, 1)

    sources = tiny.sentences(400, 3, 7)
    pairs = [(s, [word + 20 for word in s for _ in range(times(word))]) for s in sources]
    plan = tiny.blueprint("fertility", vocabulary=tiny.VOCABULARY + 20)
    model = tiny.trainer(tmp_path, plan, pairs, updates=150, batch_tokens=300, lr=1e-2).run()
    rows = zip(sources, true_fertilities(model, pairs).tolist(), strict=True)
    # Not all: the word that vanishes is free to take a share of its neighbours' translations.
    assert sum(row[1 : len(s) + 1] == list(map(times, s)) for s, row in rows) > 0.9 * len(pairs)
