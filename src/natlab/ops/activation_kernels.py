"""A Triton kernel for `activation.activated`: the gradients of the activation and of the bias
before it, in one pass over a layer's widest tensor."""

# ruff: noqa: ANN001
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from natlab.ops.activation import ACTIVATIONS
from natlab.ops.launch import launch

ROWS, COLUMNS = 64, 128  # of one program


def activated(states: Tensor, weight: Tensor, bias: Tensor, activation: str) -> Tensor:
    return _Activated.apply(states, weight, bias, activation)


class _Activated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, activation: str) -> Tensor:
        before = F.linear(states, weight, bias)
        after, ctx.gelu = ACTIVATIONS[activation](before), {"relu": False, "gelu": True}[activation]
        # ReLU's result tells its slope, and the next product keeps that in any case.
        ctx.save_for_backward(states, weight, before if ctx.gelu else after)
        return after

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_after: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        states, weight, values = ctx.saved_tensors
        rows, inner = states.shape[:-1].numel(), len(weight)
        grid = triton.cdiv(rows, ROWS), triton.cdiv(inner, COLUMNS)
        by_before = values.new_empty(rows, inner)
        by_bias = values.new_empty(grid[0], inner, dtype=torch.float32)
        arguments = values, by_after, by_before, by_bias, rows, inner
        launch(_backward, grid, *arguments, GELU=ctx.gelu, ROWS=ROWS, COLUMNS=COLUMNS, num_warps=8)
        by_states, by_weight = by_before @ weight, by_before.T @ states.reshape(rows, -1)
        return by_states.view(states.shape), by_weight, by_bias.sum(0).to(weight.dtype), None


@triton.jit(do_not_specialize=["rows"])
def _backward(
    values,
    by_after,
    by_before,
    by_bias,
    rows,
    inner,
    GELU: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    strip = tl.program_id(0).to(tl.int64)
    row = strip * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    at, real = row * inner + column[None, :], (row < rows) & (column[None, :] < inner)
    x = tl.load(values + at, real, 0.0).to(tl.float32)
    grad = tl.load(by_after + at, real, 0.0).to(tl.float32)
    if GELU:  # the normal distribution function, and x times its density
        grad *= 0.5 + 0.5 * tl.erf(x * 0.70710678) + x * tl.exp(-0.5 * x * x) * 0.39894228
    else:
        grad = tl.where(x <= 0, 0.0, grad)
    tl.store(by_before + at, grad, real)
    tl.store(by_bias + strip * inner + column, tl.sum(grad, 0), column < inner)
