from itertools import product
from math import log

import pytest
import torch
from lattices import BLANK, ctc_paths, log_sum, on_meta, spell

from natlab.search.ctc import collapse, prefix_beam_search


@pytest.mark.parametrize(("start", "stop"), [(0, 5), (0, 3), (1, 4)])
def test_collapse_spells_the_real_frames(start, stop):
    symbols = torch.tensor(list(product(range(3), repeat=5)))
    real = torch.zeros_like(symbols, dtype=torch.bool)
    real[:, start:stop] = True
    for row, kept in zip(symbols, collapse(symbols, real, BLANK), strict=True):
        assert tuple(row[kept].tolist()) == spell(row[start:stop].tolist())


def test_collapse_reads_no_value():
    symbols = torch.ones(2, 5, dtype=torch.int64)
    assert collapse(*on_meta(symbols, symbols > 0), BLANK).shape == (2, 5)


@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
@pytest.mark.parametrize("candidates", [1, 2])
def test_unpruned_beam_finds_the_best_string(length_penalty, candidates):
    torch.manual_seed(0)
    for frames in [1, 2, 3, 4, 5] * 4:
        log_probs = torch.randn(frames, 3, dtype=torch.float64).log_softmax(-1)
        scores, columns = log_probs[:, 1:].topk(candidates)
        log_probs[:, 1:] = torch.full_like(log_probs[:, 1:], -torch.inf).scatter(1, columns, scores)
        ranks = {
            string: log_sum(paths.values()) / max(len(string), 1) ** length_penalty
            for string, paths in ctc_paths(log_probs).items()
        }
        lists = log_probs[:, BLANK].tolist(), (columns + 1).tolist(), scores.tolist()
        assert tuple(prefix_beam_search(*lists, 1000, length_penalty)[0]) == max(
            ranks, key=ranks.get
        )


@pytest.mark.parametrize(("beam", "expected"), [(1, []), (2, [1])])
def test_a_wider_beam_adds_up_alignments_that_lose_singly(beam, expected):
    assert prefix_beam_search([log(0.6)] * 2, [[1]] * 2, [[log(0.4)]] * 2, beam, 0.0)[0] == expected


def test_long_improbable_input_does_not_underflow():
    tokens = [[frame % 7 + 1, 9] for frame in range(500)]
    found = prefix_beam_search([-30.0] * 500, tokens, [[-5.0, -20.0]] * 500, 5, 0.0)[0]
    assert found == [best for best, _ in tokens]


def test_no_frames_give_no_tokens():
    assert prefix_beam_search([], [], [], 5, 1.0) == [[]]
