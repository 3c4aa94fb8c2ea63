"""The Triton kernels against the PyTorch loops: on a GPU, and in Triton's interpreter."""

import re
from math import inf, nan

import pytest
import torch
from lattices import random_links
from torch.testing import assert_close
from triton_tools import (
    DEVICE,
    INTERPRETED,
    assert_passes_in_the_interpreter,
    compiled_for_hopper,
    needs_device,
    needs_gpu,
    needs_triton,
)

from natlab.ops import kernels
from natlab.ops.ctc import ctc_alignment, ctc_log_likelihood
from natlab.ops.dag import dag_alignment, dag_log_likelihood, force_emit
from natlab.ops.shapes import within
from natlab.search.dag import viterbi

GRAPHS = [(2, 2), (7, 7), (65, 4), (140, 6)]  # vertices, tokens
LATTICES = [(1, 0), (1, 1), (9, 3), (100, 66)]  # frames, tokens


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def graphs(sizes, sharpness=1.0, padding=1):
    """The arguments of DAT's functions, with NaN at padded emissions."""
    vertices, lengths = torch.tensor(sizes).T
    width, steps = int(vertices.max()) + padding, int(lengths.max()) + padding
    real = within(vertices, width)[..., None] & within(lengths, steps)[:, None]
    emissions = (-sharpness * torch.randn(real.shape).abs()).where(real, nan)
    return emissions, random_links(vertices.tolist(), width, sharpness).float(), vertices, lengths


def lattices(sizes):
    """The arguments of CTC's functions, with NaN at padded emissions."""
    frames, lengths = torch.tensor(sizes).T
    width, tokens = int(frames.max()) + 1, int(lengths.max())
    real = within(frames, width)[..., None] & within(1 + lengths, 1 + tokens)[:, None]
    emissions = (-3 * torch.randn(real.shape).abs()).where(real, nan)
    return emissions, torch.randint(1, 5, (len(sizes), tokens)), frames, lengths


def outputs(function, arguments):
    """The result and, if it is a likelihood, its gradients under uneven, scaled-up weights."""
    arguments = [a.detach().requires_grad_(a.is_floating_point()) for a in arguments]
    result = function(*arguments)
    if not result.requires_grad:
        return [result]
    weights = 65536 * torch.linspace(1, -0.5, len(result), device=result.device)
    gradients = torch.autograd.grad(result, [a for a in arguments if a.requires_grad], weights)
    return [result.detach(), *(gradient / 65536 for gradient in gradients)]


def through_kernels(function, arguments, first_call=None):
    arguments = [a.to(DEVICE) for a in arguments]
    with pytest.MonkeyPatch.context() as patch:
        if INTERPRETED:
            patch.setattr(kernels, "usable", lambda *_: True)
        patch.setattr(kernels, "verdicts", kernels.Verdicts())
        if first_call:
            outputs(function, [a.to(DEVICE) for a in first_call])
        results = [output.cpu() for output in outputs(function, arguments)]
        assert set(kernels.routes().values()) == {"Triton"}
        return results


def assert_same_path(function, arguments):
    assert_close(through_kernels(function, arguments), outputs(function, arguments))


def assert_same_likelihood(function, arguments, rtol=1e-4):
    actual = through_kernels(function, arguments)
    expected = outputs(function, [a.double() if a.is_floating_point() else a for a in arguments])
    assert_close(actual[0], expected[0].float(), rtol=1e-5, atol=1e-5)
    assert_close(actual[1:], expected[1:], rtol=rtol, atol=1e-6, check_dtype=False)


def search(links, scores, vertices):
    return viterbi(links, scores, vertices, (vertices // 20).clamp_max(7), 7, 1.0)


def every_call(graph_sizes, lattice_sizes):
    graph, lattice = graphs(graph_sizes), lattices(lattice_sizes)
    return [
        (dag_log_likelihood, graph),
        (dag_alignment, graph),
        (search, (graph[1], graph[0][..., 0], graph[2])),
        (ctc_log_likelihood, lattice),
        (ctc_alignment, lattice),
    ]


@needs_device
class TestAgainstPytorch:
    @pytest.mark.parametrize(("sharpness", "padding"), [(1.0, 0), (8.0, 3)])
    def test_dag_likelihood(self, sharpness, padding):
        assert_same_likelihood(dag_log_likelihood, graphs(GRAPHS, sharpness, padding))

    def test_dag_likelihood_under_force_emit(self):
        emissions, *rest = graphs(GRAPHS)
        path = dag_alignment(emissions, *rest)
        forced = force_emit(emissions, path, torch.rand(path.shape) < 0.4)
        assert_same_likelihood(dag_log_likelihood, (forced, *rest))

    def test_dag_likelihood_where_links_underflowed(self):
        emissions, links, *sizes = graphs([(6, 6), (9, 4)])
        assert_same_likelihood(dag_log_likelihood, (emissions, 0 * links, *sizes))

    def test_dag_likelihood_of_a_path_far_behind(self):
        # Late vertices are far likelier, but the last word rules them out.
        emissions, *rest = graphs([(70, 30)], padding=0)
        emissions[:, :34] -= 30.0
        emissions[:, 34:, -2] = -inf
        assert_same_likelihood(dag_log_likelihood, (emissions, *rest), rtol=1e-3)

    @pytest.mark.parametrize("tied", [False, True])
    def test_dag_alignment(self, tied):
        emissions, links, *sizes = graphs([(2, 2), (5, 5), (300, 4)])
        if tied:
            emissions, links = torch.zeros_like(emissions), torch.ones_like(links)
        else:
            emissions[:, :260, 2] -= 20.0  # so that a predecessor lies past the first tile
        assert_same_path(dag_alignment, (emissions, links, *sizes))

    def test_viterbi_search(self):
        emissions, links, vertices, _ = graphs(GRAPHS, sharpness=2.0)
        assert_same_path(search, (links, emissions[..., 0], vertices))

    @pytest.mark.parametrize("sizes", [LATTICES, [(3, 0)]])
    def test_ctc_likelihood(self, sizes):
        assert_same_likelihood(ctc_log_likelihood, lattices(sizes), rtol=1e-3)

    def test_ctc_alignment(self):
        assert_same_path(ctc_alignment, lattices(LATTICES[2:]))

    def test_pytorch_takes_over_from_a_kernel_with_a_planted_fault(self, monkeypatch, caplog):
        from natlab.ops import ctc_kernels

        def maximising(*arguments, launch=ctc_kernels.launch, **options):
            launch(*arguments, **options | {"BEST": True})

        arguments = lattices([(9, 3)])
        expected = outputs(ctc_log_likelihood, arguments)
        monkeypatch.setattr(ctc_kernels, "launch", maximising)
        monkeypatch.setattr(kernels, "usable", lambda *_: True)
        monkeypatch.setattr(kernels, "verdicts", kernels.Verdicts())
        actual = outputs(ctc_log_likelihood, [a.to(DEVICE) for a in arguments])
        assert_close(actual, expected, check_device=False)
        assert kernels.routes()["ctc_kernels.sweep"].startswith("PyTorch (its result differs")
        assert len(caplog.messages) == 1

    def test_a_diverged_model_gives_nan_and_paths_within_bounds(self):
        for function, (first, *rest) in every_call([(9, 4)], [(9, 3)]):
            result = through_kernels(function, (nan * first, *rest), (first, *rest))[0]
            valid = result.isnan() if result.is_floating_point() else (result >= 0) & (result < 9)
            assert valid.all()


@needs_gpu
def test_the_widest_graphs_and_lattices():
    for function, arguments in every_call([(4096, 12), (999, 40)], [(2048, 600), (500, 100)]):
        if function in (dag_log_likelihood, ctc_log_likelihood):
            assert_same_likelihood(function, arguments, rtol=2e-2)
        else:
            assert_same_path(function, arguments)


@needs_gpu
def test_a_replayed_cuda_graph_follows_its_inputs():
    for function, arguments in every_call(GRAPHS, LATTICES):
        arguments = [a.cuda() for a in arguments]
        expected = outputs(function, [a.flip(0) for a in arguments])
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            actual = outputs(function, arguments)
        for argument in arguments:
            argument.copy_(argument.flip(0))
        graph.replay()
        assert_close(actual, expected)


@needs_triton
def test_comparisons_pass_in_the_interpreter():
    assert_passes_in_the_interpreter(f"{__file__}::TestAgainstPytorch")


@needs_triton
@pytest.mark.skipif(INTERPRETED, reason="needs Triton's compiler")
def test_kernels_compile_for_hopper_once_for_all_shapes(monkeypatch, tmp_path):
    monkeypatch.setattr(kernels, "usable", lambda *_: True)
    monkeypatch.setattr(kernels, "verdicts", kernels.Verdicts())
    monkeypatch.setattr(kernels, "_trial", lambda *_, **__: [])  # nothing is launched
    # Left to itself, Triton compiles again for sizes of 1 or 16n, and for unaligned views.
    with compiled_for_hopper(tmp_path) as compiled:
        for call in every_call(GRAPHS, LATTICES) + every_call([(15, 15)], [(14, 0)]):
            outputs(*call)
    assert len(compiled) == 7
    for kernel in compiled.values():
        # Races do not show in the interpreter. A sweep needs a barrier, and coherent loads.
        assert bool(re.search(r"\b(gpu|ttg)\.barrier", kernel.asm["ttir"])) == (
            kernel.name == "_sweep"
        )
        assert "ld.global.nc" not in kernel.asm["ptx"]
