from math import inf, log, nan

import pytest
import torch
from lattices import dag_paths, link_score, log_sum, on_meta, random_links
from torch.testing import assert_close

from natlab.ops.dag import (
    LINK_FLOOR,
    dag_alignment,
    dag_log_likelihood,
    force_emit,
    transitions,
    visit_probabilities,
)

SIZES = [(2, 2), (3, 2), (4, 3), (5, 5), (6, 4), (7, 2), (7, 3), (7, 5), (7, 7)]  # vertices, tokens


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def problem(sizes=SIZES, sharpness=1.0):
    """The arguments of the likelihood, with NaN at padded emissions."""
    vertices, lengths = torch.tensor(sizes).T
    width, steps = vertices.max().item() + 1, lengths.max().item() + 1
    emissions = torch.full((len(sizes), width, steps), nan, dtype=torch.float64)
    for row, (size, length) in enumerate(sizes):
        emissions[row, :size, :length] = -sharpness * torch.randn(size, length).abs()
    links = random_links(vertices.tolist(), width, sharpness)
    return emissions.requires_grad_(), links.requires_grad_(), vertices, lengths


def enumerated(emissions, links):
    """For each row, {path: its score}."""
    return [
        {
            path: link_score(links[row], path) + emissions[row, path, range(length)].sum()
            for path in dag_paths(size, length)
        }
        for row, (size, length) in enumerate(SIZES)
    ]


def recursion(emissions, links):
    """The likelihood of one unpadded sentence, wholly in logarithms."""
    moves = torch.where(links > 0, links.clamp_min(1e-300).log(), -1e9)
    total = emissions[:, 0].masked_fill(torch.arange(len(links)) > 0, -1e9)
    for column in emissions.clamp_min(-1e9).T[1:]:
        total = (total[:, None] + moves).logsumexp(0) + column
    return total[-1]


def assert_same_values_and_gradients(actual, expected, inputs):
    assert_close(actual, expected)
    weights = torch.randn_like(actual)
    gradients = [
        torch.autograd.grad(x, inputs, weights, retain_graph=True) for x in (actual, expected)
    ]
    assert_close(*gradients)


def heads(dtype=torch.float64):
    query, key = torch.randn(2, 3, 2, 6, 4).to(dtype)
    gates = torch.randn(3, 6, 2).to(dtype)
    return *(x.requires_grad_() for x in (query, key, gates)), torch.tensor([6, 2, 4])


def test_transitions_mix_the_probabilities_of_heads():
    query, key, gates, vertices = heads()
    expected = torch.zeros(3, 6, 6, dtype=torch.float64)
    for row, size in enumerate(vertices):
        for i in range(size - 1):
            for head, share in enumerate(gates[row, i].softmax(0)):
                logits = key[row, head, i + 1 : size] @ query[row, head, i] / 2
                expected[row, i, i + 1 : size] += share * logits.softmax(0)
    links = transitions(query, key, gates, vertices)
    assert_same_values_and_gradients(links, expected, (query, key, gates))
    assert torch.equal(links == 0, expected == 0)
    assert_close(links.sum(-1), (torch.arange(6) < vertices[:, None] - 1).double())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_transitions_stay_precise_under_autocast(dtype):
    query, key, gates, vertices = heads(dtype)
    with torch.autocast("cpu", dtype):
        links = transitions(query, key, gates, vertices)
    assert_close(links, transitions(query.float(), key.float(), gates.float(), vertices))
    links.square().sum().backward()
    assert all(x.grad.isfinite().all() for x in (query, key, gates))


def test_uniform_graph_has_the_known_likelihood():
    flat = torch.zeros(1, 1, 4, 1)
    vertices, lengths = torch.tensor([4]), torch.tensor([3])
    links = transitions(flat, flat, flat[0], vertices)
    actual = dag_log_likelihood(torch.full((1, 4, 3), -log(5)), links, vertices, lengths)
    assert actual.exp().item() == pytest.approx(1 / (2 * 5**3))


@pytest.mark.parametrize("sharpness", [1.0, 10.0])
def test_likelihood_and_gradients_sum_every_path(sharpness):
    emissions, links, *sizes = problem(sharpness=sharpness)
    expected = torch.stack([log_sum(paths.values()) for paths in enumerated(emissions, links)])
    actual = dag_log_likelihood(emissions, links, *sizes)
    assert_same_values_and_gradients(actual, expected, (emissions, links))


def test_each_token_has_a_gradient_that_sums_to_one():
    emissions, links, vertices, lengths = problem()
    dag_log_likelihood(emissions, links, vertices, lengths).sum().backward()
    assert_close(emissions.grad.sum(1), (torch.arange(8) < lengths[:, None]).double())


def test_alignment_is_the_best_path():
    emissions, links, *sizes = problem()
    found = dag_alignment(emissions, links, *sizes).tolist()
    for row, (size, length), paths in zip(found, SIZES, enumerated(emissions, links), strict=True):
        assert tuple(row[:length]) == max(paths, key=paths.get)
        assert set(row[length:]) == {size - 1}


def test_force_emit_keeps_only_paths_through_revealed_vertices():
    emissions, links, vertices, lengths = problem()
    path = dag_alignment(emissions, links, vertices, lengths)
    revealed = torch.rand(path.shape) < 0.4
    expected = []
    for row, paths in enumerate(enumerated(emissions, links)):
        shown = [(t, int(path[row, t])) for t in range(lengths[row]) if revealed[row, t]]
        kept = [score for p, score in paths.items() if all(p[t] == j for t, j in shown)]
        expected.append(log_sum(kept) - sum(emissions[row, j, t] for t, j in shown))
    actual = dag_log_likelihood(force_emit(emissions, path, revealed), links, vertices, lengths)
    assert_same_values_and_gradients(actual, torch.stack(expected), (emissions, links))


@pytest.mark.parametrize(("size", "forced"), [(200, False), (260, False), (260, True)])
def test_long_peaked_sentences_match_the_logarithmic_recursion(size, forced):
    emissions, links, *sizes = problem([(size, 200)], sharpness=8.0)
    scores = 3 * emissions
    if forced:
        path = dag_alignment(scores, links, *sizes)
        scores = force_emit(scores, path, torch.rand(path.shape) < 0.05)
    expected = recursion(scores[0, :size, :200], links[0, :size, :size])
    actual = dag_log_likelihood(scores, links, *sizes)[0]
    assert_same_values_and_gradients(actual, expected, (emissions, links))


def test_a_path_thousands_of_nats_behind_can_still_win():
    # Late vertices are far likelier, but revealing the last word early rules them out.
    emissions = torch.zeros(1, 200, 100, dtype=torch.float64)
    emissions[:, :102] = -30.0
    links = random_links([200], 200)
    scores = force_emit(
        emissions.requires_grad_(), torch.full((1, 100), 101), torch.arange(100)[None] == 98
    )
    expected = recursion(scores[0], links.requires_grad_()[0])
    actual = dag_log_likelihood(scores, links, torch.tensor([200]), torch.tensor([100]))[0]
    assert expected < -3000
    assert_same_values_and_gradients(actual, expected, (emissions, links))


def test_links_that_underflowed_leave_everything_finite():
    query, key, gates, vertices = heads(torch.float32)
    links = transitions(1000 * query, key, gates, vertices)
    needed = links[0].diagonal(1)
    assert (needed == 0).any()
    emissions = torch.zeros(3, 6, 6, requires_grad=True)
    actual = dag_log_likelihood(emissions, links, vertices, vertices)
    assert_close(actual[0], needed.clamp_min(LINK_FLOOR).log().sum())
    (65536 * actual.sum()).backward()
    assert all(x.grad.isfinite().all() for x in (emissions, query, key, gates))
    assert dag_alignment(emissions, links, vertices, vertices)[0].tolist() == list(range(6))


@pytest.mark.parametrize("filler", [0.0, 1e4, -inf])
def test_padding_changes_nothing(filler):
    emissions, links, vertices, lengths = problem()
    together = dag_log_likelihood(emissions.nan_to_num(filler), links, vertices, lengths)
    alone = [
        dag_log_likelihood(emissions[[b], :m, :t], links[[b], :m, :m], vertices[[b]], lengths[[b]])
        for b, (m, t) in enumerate(SIZES)
    ]
    assert_same_values_and_gradients(together, torch.cat(alone), (emissions, links))


def test_visit_probabilities_sum_the_paths_through_each_vertex():
    links = random_links([7, 4], 7)
    expected = torch.zeros(2, 7, dtype=torch.float64)
    for row, size in enumerate([7, 4]):
        for path in (p for length in range(2, size + 1) for p in dag_paths(size, length)):
            expected[row, list(path)] += link_score(links[row], path).exp()
        assert expected[row, size - 1].item() == pytest.approx(1)
    assert_close(visit_probabilities(links), expected)


def test_no_value_is_read():
    query, key, gates, vertices = on_meta(*heads(torch.bfloat16))
    emissions, lengths = on_meta(torch.zeros(3, 6, 4), torch.tensor([4, 2, 3]))
    links = transitions(query, key, gates, vertices)
    path = dag_alignment(emissions, links, vertices, lengths)
    forced = force_emit(emissions, path, path > 1)
    dag_log_likelihood(forced, links, vertices, lengths).sum().backward()
    assert all(x.grad.shape == x.shape for x in (emissions, query, key, gates))
