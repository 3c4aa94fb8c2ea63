import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from natlab.ops import projection
from natlab.ops.select import lowest, top


@pytest.mark.parametrize("kept", [0, 1 << 28])
def test_chunked_log_probs_equal_the_whole_matrix(monkeypatch, kept):
    monkeypatch.setattr(projection, "CPU_CHUNK", 1)
    monkeypatch.setattr(projection, "KEPT", kept)
    torch.manual_seed(0)
    hidden = torch.randn(30, 30, 8, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(50, 8, dtype=torch.float64, requires_grad=True)
    tokens, wanted = torch.randint(50, (30, 30, 4)), torch.rand(30, 30) < 0.8
    whole, scales = (hidden @ weight.T).log_softmax(-1), torch.randn(30, 30, 5) * wanted[..., None]

    def value_and_gradients(picked, mean):
        value = (torch.cat([picked, mean[..., None]], -1) * scales).sum()
        return value, torch.autograd.grad(value, [hidden, weight])

    assert_close(
        value_and_gradients(*projection.token_log_probs(hidden, weight, tokens, wanted)),
        value_and_gradients(whole.gather(2, tokens), whole.mean(-1)),
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_gpu_route_keeps_the_gradient_of_a_confident_token(dtype, fixed_shapes):
    gradients = []
    for kind in (torch.float64, dtype):
        hidden, weight = (8 * torch.eye(4)).to(kind).requires_grad_(), torch.eye(4).to(kind)
        tokens, wanted = torch.arange(4)[:, None], torch.ones(4, dtype=torch.bool)
        projection.token_log_probs(hidden, weight, tokens, wanted)[0].sum().backward()
        gradients.append(hidden.grad.double())
    assert_close(*gradients, rtol=0.01, atol=0)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("vocab", [100, 4096])
def test_top_equals_topk_of_the_allowed_slice(vocab, count):
    scores = torch.randn(40, vocab, generator=torch.Generator().manual_seed(vocab))
    values, ids = scores[:, 6 : vocab - 9].topk(count)
    assert_close(top(scores, slice(6, vocab - 9), count), (values, ids + 6))


def test_samples_follow_the_distribution():
    weight, draws = torch.tensor([[0.0], [1.0], [2.0]]), torch.arange(1000)[None] / 1000
    samples = projection.sample_tokens(torch.ones(1, 1), weight, torch.tensor([True]), draws)
    assert_close(samples[0].bincount() / 1000, weight[:, 0].softmax(0), atol=2e-3, rtol=0)


def test_lowest_takes_no_more_than_there_are():
    keys, among = torch.tensor([[0.0, 3, 1, 2]] * 2), torch.tensor([[False, True, True, True]] * 2)
    assert lowest(keys, among, torch.tensor([2, 9])).int().tolist() == [[0, 0, 1, 1], [0, 1, 1, 1]]


def test_a_gpu_samples_among_words_without_cutting_the_matrix(request):
    torch.manual_seed(0)
    hidden, weight, draws = torch.randn(9, 4), torch.randn(64, 4), torch.rand(9, 50)
    wanted, words = torch.ones(9, dtype=torch.bool), slice(5, 20)
    expected = projection.sample_tokens(hidden, weight[words], wanted, draws) + 5
    request.getfixturevalue("fixed_shapes")
    with FlopCounterMode(display=False) as counter:
        assert torch.equal(projection.sample_tokens(hidden, weight, wanted, draws, words), expected)
    assert counter.get_total_flops() == 2 * 9 * 4 * 64


@pytest.mark.parametrize("kept", [0, 1 << 28])
def test_a_gpu_scores_among_words_without_cutting_the_matrix(monkeypatch, fixed_shapes, kept):
    """Its kernel is checked against this, and in bf16 one logit rounded otherwise may fail it."""
    monkeypatch.setattr(projection, "KEPT", kept)
    torch.manual_seed(0)
    inputs = [torch.randn(rows, 4, dtype=torch.float64, requires_grad=True) for rows in (9, 64)]
    tokens, wanted = torch.randint(5, 20, (9, 3)), torch.ones(9, dtype=torch.bool)
    with FlopCounterMode(display=False) as counter:
        actual = projection.token_log_probs(*inputs, tokens, wanted, slice(5, 20))
    assert counter.get_total_flops() == 2 * 9 * 4 * 64

    whole = (inputs[0] @ inputs[1][5:20].T).log_softmax(-1)
    expected = whole.gather(1, tokens - 5), whole.mean(1)
    scales = list(map(torch.randn_like, expected))
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(results, inputs, scales) for results in (actual, expected)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("vocab", [5, 301, 4096])
def test_normalising_in_place_changes_no_bit(dtype, vocab):
    hidden, weight = torch.randn(40, 8).to(dtype), torch.randn(vocab, 8).to(dtype)
    tokens, wanted = torch.arange(vocab).expand(40, -1), torch.ones(40, dtype=torch.bool)
    found, _ = projection.token_log_probs(hidden, weight, tokens, wanted)
    assert torch.equal(found, (hidden @ weight.T).log_softmax(-1).float())
