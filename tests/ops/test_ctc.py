from math import nan

import pytest
import torch
import torch.nn.functional as F
from lattices import BLANK, ctc_paths, log_sum, on_meta
from torch.testing import assert_close

from natlab.ops.ctc import ctc_alignment, ctc_log_likelihood

TARGETS = [(), (1,), (2,), (1, 2), (2, 2), (1, 2, 1), (1, 1, 1), (2, 1, 1), (1, 2, 1, 2, 1)]
FRAMES = [3, 1, 5, 2, 3, 5, 5, 4, 5]


def problem(log_probs, targets, frames):
    """The arguments of both functions, with NaN wherever they should not look."""
    width = max(map(len, targets))
    target = torch.tensor([[*t, *[1] * (width - len(t))] for t in targets], dtype=torch.int64)
    frames, lengths = torch.tensor(frames), torch.tensor([len(t) for t in targets])
    columns = F.pad(target, (1, 0), value=BLANK)[:, None].expand(-1, log_probs.shape[1], -1)
    padding = (torch.arange(log_probs.shape[1])[:, None] >= frames[:, None, None]) | (
        torch.arange(1 + width) > lengths[:, None, None]
    )
    return log_probs.gather(2, columns).masked_fill(padding, nan), target, frames, lengths


@pytest.fixture
def scores():
    torch.manual_seed(0)
    return torch.randn(len(TARGETS), 6, 3, dtype=torch.float64, requires_grad=True)


def enumerated(scores):
    return [ctc_paths(s[:m])[t] for s, m, t in zip(scores, FRAMES, TARGETS, strict=True)]


def test_uniform_frames_count_alignments():
    uniform = torch.zeros(2, 3, 3).log_softmax(-1)
    actual = ctc_log_likelihood(*problem(uniform, [(1,), (1, 1)], [3, 3]))
    assert_close(actual.exp(), torch.tensor([6 / 27, 1 / 27]))


def test_likelihood_and_gradient_sum_every_alignment(scores):
    expected = torch.stack([log_sum(paths.values()) for paths in enumerated(scores)])
    actual = ctc_log_likelihood(*problem(scores, TARGETS, FRAMES))
    assert_close(actual, expected)
    weights = torch.randn_like(actual)
    assert_close(*(torch.autograd.grad(x, scores, weights) for x in (actual, expected)))


def test_probabilities_of_all_strings_sum_to_one(scores):
    log_probs = scores[0, :5].log_softmax(-1)
    strings = list(ctc_paths(log_probs))
    arguments = problem(log_probs.expand(len(strings), -1, -1), strings, [5] * len(strings))
    assert ctc_log_likelihood(*arguments).exp().sum().item() == pytest.approx(1)


def test_long_float32_batch_agrees_with_pytorch():
    torch.manual_seed(0)
    logits = (3 * torch.randn(3, 200, 5)).requires_grad_()
    targets = [torch.randint(1, 5, (n,)).tolist() for n in (90, 40, 7)]
    arguments = problem(logits.log_softmax(-1), targets, [200, 77, 150])
    actual = ctc_log_likelihood(*arguments)
    time_major = logits.double().log_softmax(-1).transpose(0, 1)
    expected = -F.ctc_loss(time_major, *arguments[1:], reduction="none").float()
    assert_close(actual, expected)
    gradients = (torch.autograd.grad(x.sum(), logits) for x in (actual, expected))
    assert_close(*gradients, atol=1e-3, rtol=0)


def test_alignment_is_the_best_that_spells_the_target(scores):
    states = ctc_alignment(*problem(scores, TARGETS, FRAMES)).tolist()
    for row, frames, target, paths in zip(states, FRAMES, TARGETS, enumerated(scores), strict=True):
        symbols = tuple(target[s // 2] if s % 2 else BLANK for s in row[:frames])
        assert symbols == max(paths, key=paths.get)
        assert set(row[frames:]) == {2 * len(target)}


def test_tied_alignments_still_spell_the_target():
    states = ctc_alignment(*problem(torch.zeros(1, 7, 3), [(1, 1, 2)], [7]))[0].tolist()
    assert states == sorted(states)
    assert {1, 2, 3, 5} <= set(states)


def test_padding_changes_nothing_and_gets_no_gradient(scores):
    emissions, *rest = problem(scores, TARGETS, FRAMES)
    together = ctc_log_likelihood(emissions, *rest)
    (gradient,) = torch.autograd.grad(together.sum(), emissions)
    assert gradient.isfinite().all()
    assert not gradient[emissions.isnan()].any()
    for row, (target, frames) in enumerate(zip(TARGETS, FRAMES, strict=True)):
        alone = ctc_log_likelihood(*problem(scores[row, None, :frames], [target], [frames]))
        assert_close(alone[0], together[row])
        assert torch.autograd.grad(alone, scores)[0].sum().item() == pytest.approx(frames)


def test_no_value_is_read(scores):
    emissions, *rest = on_meta(*problem(scores, TARGETS, FRAMES))
    ctc_log_likelihood(emissions, *rest).sum().backward()
    assert emissions.grad.shape == emissions.shape
    assert ctc_alignment(emissions, *rest).shape == emissions.shape[:2]
