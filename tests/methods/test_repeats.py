"""The beam's penalty on repeats, and reranking its strings."""

import random
from collections import Counter

import numpy as np
import pytest
import tiny
import torch

from natlab.data.vocabulary import BOS, EOS, PAD
from natlab.search.base import without_repeats
from natlab.search.dag_beam import dag_beam_search
from natlab.search.repeats import count_repeats
from natlab.search.walk import beams


def test_repeats_are_the_occurrences_after_the_first():
    rng = random.Random(0)
    for _ in range(200):
        tokens = rng.choices([1, 2, 0xD800], k=rng.randrange(14))
        trigrams = Counter(zip(tokens, tokens[1:], tokens[2:], strict=False))
        assert count_repeats(tokens) == trigrams.total() - len(trigrams)


@pytest.mark.parametrize(
    "options, repeats",
    [
        ({}, True),
        ({"repeat_penalty": 0.5}, True),
        ({"repeat_penalty": 2}, False),
        ({"repeat_penalty": 9, "free_repeats": 1}, True),
    ],
)
def test_the_clean_runner_up_wins_unless_the_source_repeats_too(options, repeats):
    """After "7 8 9", the graph says it again four times in five."""
    tokens, links = np.array([BOS, 7, 8, 9, 7, 8, 9, 10, EOS]), np.eye(9, k=1)
    links[3, [4, 7]] = 0.8, 0.2
    found = dag_beam_search(
        links, tokens[:, None], np.zeros((9, 1)), beam=9, length_penalty=0, **options
    )
    assert found[0][0] == [BOS, 7, 8, 9, *[7, 8, 9] * repeats, 10, EOS]


@pytest.mark.parametrize("merged", [True, False])
def test_a_repeat_that_shows_only_once_merged_counts_if_it_will_be_merged(merged):
    tokens, links = np.array([BOS, 7, 8, 9, 7, 8, 8, 9, EOS]), np.eye(9, k=1)
    links[3, [4, 8]] = 0.8, 0.2
    options = {"beam": 9, "length_penalty": 0, "repeat_penalty": 2, "merged": merged}
    found = dag_beam_search(links, tokens[:, None], np.zeros((9, 1)), **options)
    assert len(found[0][0]) == (5 if merged else 9)


@pytest.mark.parametrize("weight, penalty", [(1.0, 0.0), (0.0, 0.0), (0.6, 2.0)])
@torch.no_grad()
def test_one_batch_scores_each_candidate_as_it_would_be_alone(half_trained, weight, penalty):
    draft = tiny.model("dat", glance_start=0, glance_end=0)
    model, sources = (
        tiny.assembled("rerank", draft=draft, judge=half_trained),
        tiny.sentences(5, 1, 9),
    )
    decode = model.Decode(weight=weight, repeat_penalty=penalty, length_penalty=0.8)
    state = model.start(tiny.padded(sources), decode)
    (strings, scores), expected = model.ranked(state, decode), []
    walked = [[token for token in row if token != PAD] for row in state["walked"].tolist()]
    found = beams(state, decode.search(), decode.candidates)
    for source, row, beam, path in zip(sources, strings, found, walked, strict=True):
        spellings = [*(tokens for tokens, _ in beam), path]
        for merged in row:
            string = next(one for one in spellings if without_repeats(one) == merged)
            at = half_trained.loss(tiny.batch([(source, merged[1:-1])], smoothing=0))["loss"]
            dat = draft.loss(tiny.batch([(source, string[1:-1])], smoothing=0))["loss"]
            total = -weight * at * (len(merged) - 1) - (1 - weight) * dat * len(string)
            total = total - penalty * count_repeats(merged)
            expected.append(float(total) / (len(merged) - 1) ** 0.8)
    assert scores.flatten().tolist() == pytest.approx(expected)

    merged = [[string[1:-1] for string in row] for row in strings]
    best = np.reshape(expected, (len(sources), -1)).argmax(1)
    assert model.finish(state, decode) == [row[n] for row, n in zip(merged, best, strict=True)]
    assert [row[0] for row in merged] == tiny.translate(
        draft, sources, search="beam", repeat_penalty=penalty
    )
    assert all(
        found in row for found, row in zip(tiny.translate(draft, sources), merged, strict=True)
    )
