"""Triton kernels for `projection.token_log_probs`.

Logits stay in the precision that their product gave. The forward pass reads them once, and the
backward pass reads them and writes their gradient; all arithmetic between is in float32.
"""

# ruff: noqa: ANN001
# mypy: allow-untyped-defs, allow-incomplete-defs

from math import inf
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from natlab.ops import projection
from natlab.ops.launch import launch

NEVER = tl.constexpr(-inf)
TILE = 4096  # logits
FEW = 32  # tokens that are looked up at once


def look_up(
    hidden: Tensor, weight: Tensor, tokens: Tensor, among: slice | None
) -> tuple[Tensor, Tensor]:
    first, stop, _ = (among or slice(None)).indices(len(weight))
    return _LookUp.apply(hidden, weight, tokens.contiguous(), first, stop)


class _LookUp(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, tokens: Tensor, first: int, stop: int
    ) -> tuple[Tensor, Tensor]:
        picked = hidden.new_empty(tokens.shape, dtype=torch.float32)
        mean, normaliser = picked.new_empty(len(hidden)), picked.new_empty(len(hidden))
        ctx.kept, ctx.sizes = {}, (len(weight), first, stop, tokens.shape[1])
        for rows in projection.chunks(hidden, weight):
            logits = hidden[rows] @ weight.T
            arguments = logits, tokens[rows], picked[rows], mean[rows], normaliser[rows], *ctx.sizes
            launch(_forward, (len(logits),), *arguments, TILE=TILE, FEW=FEW, num_warps=8)
            if rows.start * len(weight) * logits.element_size() < 4 * projection.KEPT:
                ctx.kept[rows.start] = logits
        ctx.save_for_backward(hidden, weight, tokens, normaliser)
        return picked, mean

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_picked: Tensor, by_mean: Tensor) -> tuple[Tensor | None, ...]:
        hidden, weight, tokens, normaliser = ctx.saved_tensors
        by_hidden, by_weight = hidden.new_empty(hidden.shape), torch.zeros_like(weight)
        for rows in projection.chunks(hidden, weight):
            logits = ctx.kept.pop(rows.start, None)
            if logits is None:
                logits = hidden[rows] @ weight.T
            by_logits = torch.empty_like(logits)
            given = (part[rows] for part in (tokens, normaliser, by_picked, by_mean))
            arguments = logits, by_logits, *given, *ctx.sizes
            launch(_backward, (len(logits),), *arguments, TILE=TILE, FEW=FEW, num_warps=8)
            torch.mm(by_logits, weight, out=by_hidden[rows])
            by_weight.addmm_(by_logits.T, hidden[rows])
        return by_hidden, by_weight, None, None, None


@triton.jit(do_not_specialize=["tokens", "picked", "mean", "normaliser", "first", "stop", "count"])
def _forward(
    logits,
    tokens,
    picked,
    mean,
    normaliser,
    vocab,
    first,
    stop,
    count,
    TILE: tl.constexpr,
    FEW: tl.constexpr,
) -> None:
    """One program takes one row. Only the ids from `first` to `stop` have any probability."""
    row = tl.program_id(0).to(tl.int64)
    logits += row * vocab
    # The sum of exponentials is exp(top) * total, with `top` finite since -inf - -inf is NaN.
    top = tl.full([], -1e30, tl.float32)
    total, plain = tl.full([TILE], 0.0, tl.float32), tl.full([TILE], 0.0, tl.float32)
    for left in range(0, vocab, TILE):
        ids = left + tl.arange(0, TILE)
        values = tl.load(logits + ids, ids < vocab, 0.0).to(tl.float32)
        counted = (ids >= first) & (ids < stop)
        plain += tl.where(counted, values, 0.0)
        values = tl.where(counted, values, NEVER)
        raised = tl.maximum(top, tl.max(values, 0))
        total = total * tl.exp(top - raised) + tl.exp(values - raised)
        top = raised
    whole = top + tl.log(tl.sum(total, 0))
    tl.store(normaliser + row, whole)
    tl.store(mean + row, tl.sum(plain, 0) / (stop - first) - whole)
    for left in range(0, count, FEW):
        place = left + tl.arange(0, FEW)
        token = tl.load(tokens + row * count + place, place < count, 0)
        score = tl.load(logits + token).to(tl.float32) - whole
        tl.store(picked + row * count + place, score, place < count)


@triton.jit(
    do_not_specialize=["tokens", "normaliser", "by_picked", "by_mean", "first", "stop", "count"]
)
def _backward(
    logits,
    by_logits,
    tokens,
    normaliser,
    by_picked,
    by_mean,
    vocab,
    first,
    stop,
    count,
    TILE: tl.constexpr,
    FEW: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    logits += row * vocab
    by_logits += row * vocab
    tokens += row * count
    by_picked += row * count
    whole, total = tl.load(normaliser + row), tl.load(by_mean + row)
    spread = total / (stop - first)
    for left in range(0, count, FEW):
        place = left + tl.arange(0, FEW)
        total += tl.sum(tl.load(by_picked + place, place < count, 0.0), 0)
    for left in range(0, vocab, TILE):
        ids = left + tl.arange(0, TILE)
        values = tl.load(logits + ids, ids < vocab, 0.0).to(tl.float32)
        values = tl.where((ids >= first) & (ids < stop), spread - total * tl.exp(values - whole), 0)
        tl.store(by_logits + ids, values, ids < vocab)
    # The tokens' own entries are written again whole. Adding to a rounded entry would lose a sure
    # token's gradient, and a token that is looked up twice gets one value from both places.
    tl.debug_barrier()
    for left in range(0, count, FEW):
        place = left + tl.arange(0, FEW)
        token = tl.load(tokens + place, place < count, 0)
        value = spread - total * tl.exp(tl.load(logits + token).to(tl.float32) - whole)
        for other_left in range(0, count, FEW):
            other = other_left + tl.arange(0, FEW)[None, :]
            same = token[:, None] == tl.load(tokens + other, other < count, -1)
            value += tl.sum(tl.where(same, tl.load(by_picked + other, other < count, 0.0), 0.0), 1)
        tl.store(by_logits + token, value, place < count)
