"""Triton kernels for `residual.add_and_normalise`: one pass over the states each way."""

# ruff: noqa: ANN001
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from natlab.ops.launch import launch

TILE = 2048  # elements that a program holds at once, in whole rows
STRIP = 32  # rows whose gradients for the norm one program adds up


def add_and_normalise(*arguments: Any) -> tuple[Tensor, Tensor]:
    return _AddAndNormalise.apply(*arguments)


def _blocks(dim: int) -> dict[str, int]:
    width = triton.next_power_of_2(dim)
    rows = min(max(TILE // width, 1), STRIP)
    return {"DIM": dim, "WIDTH": width, "ROWS": rows, "num_warps": 16 if width > TILE else 4}


class _AddAndNormalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        update: Tensor,
        pool: Tensor | None,
        starts: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        eps: float,
    ) -> tuple[Tensor, Tensor]:
        total, normed = states.new_empty(states.shape), states.new_empty(states.shape)
        rows, blocks, ctx.eps = states.shape[:-1].numel(), _blocks(len(weight)), eps
        arguments = states, update, pool, starts, weight, bias, total, normed, rows, eps
        launch(_forward, (triton.cdiv(rows, blocks["ROWS"]),), *arguments, **blocks)
        ctx.save_for_backward(total, pool, starts, weight)
        return total, normed

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_total: Tensor, by_normed: Tensor) -> tuple[Tensor | None, ...]:
        total, pool, starts, weight = ctx.saved_tensors
        rows = total.shape[:-1].numel()
        by_states = torch.empty_like(total)
        by_update = None if pool is None else torch.empty_like(total)
        # Summed afterwards: atomic additions would round differently from run to run.
        by_norm = total.new_empty(triton.cdiv(rows, STRIP), 2, len(weight), dtype=torch.float32)
        given = total, by_total, by_normed, pool, starts, weight
        arguments = *given, by_states, by_update, by_norm, rows, ctx.eps
        launch(_backward, (len(by_norm),), *arguments, STRIP=STRIP, **_blocks(len(weight)))
        by_update = by_states if by_update is None else by_update
        return by_states, by_update, None, None, *by_norm.sum(0).to(weight.dtype), None


@triton.jit
def _standardised(values, real, eps, DIM: tl.constexpr) -> tuple:
    """Rows with a mean of 0 and a variance of 1, and the factor that took them there."""
    centred = tl.where(real, values - tl.sum(values, 1)[:, None] / DIM, 0.0)
    factor = tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / DIM + eps)
    return centred * factor, factor


@triton.jit(do_not_specialize=["starts", "rows"])
def _forward(
    states,
    update,
    pool,
    starts,
    weight,
    bias,
    total,
    normed,
    rows,
    eps,
    DIM: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, WIDTH)[None, :]
    at, real = row * DIM + column, (row < rows) & (column < DIM)
    values = tl.load(update + at, real, 0.0).to(tl.float32)
    if pool is not None:
        mask = tl.load(pool + tl.load(starts + row, row < rows, 0) + column, real, 0.0)
        values *= mask.to(tl.float32)
    # Rounded before the norm, so that the backward pass finds the same values.
    values = (values + tl.load(states + at, real, 0.0).to(tl.float32)).to(total.dtype.element_ty)
    tl.store(total + at, values, real)
    values, _ = _standardised(values.to(tl.float32), real, eps, DIM)
    values *= tl.load(weight + column, column < DIM, 0.0).to(tl.float32)
    tl.store(normed + at, values + tl.load(bias + column, column < DIM, 0.0).to(tl.float32), real)


@triton.jit(do_not_specialize=["starts", "rows"])
def _backward(
    total,
    by_total,
    by_normed,
    pool,
    starts,
    weight,
    by_states,
    by_update,
    by_norm,
    rows,
    eps,
    DIM: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    STRIP: tl.constexpr,
) -> None:
    strip, column = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH)[None, :]
    scale = tl.load(weight + column, column < DIM, 0.0).to(tl.float32)
    by_weight = tl.full([ROWS, WIDTH], 0.0, tl.float32)
    by_bias = tl.full([ROWS, WIDTH], 0.0, tl.float32)
    for upper in range(0, STRIP, ROWS):
        row = strip * STRIP + upper + tl.arange(0, ROWS)[:, None]
        at, real = row * DIM + column, (row < rows) & (column < DIM)
        unit, factor = _standardised(tl.load(total + at, real, 0.0).to(tl.float32), real, eps, DIM)
        grad = tl.load(by_normed + at, real, 0.0).to(tl.float32)
        by_weight += grad * unit
        by_bias += grad
        grad *= scale
        grad -= (tl.sum(grad, 1)[:, None] + unit * tl.sum(grad * unit, 1)[:, None]) / DIM
        grad = grad * factor + tl.load(by_total + at, real, 0.0).to(tl.float32)
        tl.store(by_states + at, grad, real)
        if pool is not None:
            mask = tl.load(pool + tl.load(starts + row, row < rows, 0) + column, real, 0.0)
            tl.store(by_update + at, grad * mask.to(tl.float32), real)
    by_norm += strip * 2 * DIM + column
    tl.store(by_norm, tl.sum(by_weight, 0)[None, :], column < DIM)
    tl.store(by_norm + DIM, tl.sum(by_bias, 0)[None, :], column < DIM)
