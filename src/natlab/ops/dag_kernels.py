"""Triton kernels for the loops over steps in `dag`, wholly in float32 logarithms.

`scores` are [step, batch, vertex], and `moves` are [batch, vertex, vertex] from `dag.log_links`.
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

from natlab.ops.dag import log_links
from natlab.ops.launch import launch

NEVER = tl.constexpr(-inf)  # the score of what is impossible
TILE = 64  # vertices on each side of a block of moves
COLUMN = 256  # vertices that backtracking compares at once


def likelihood(scores: Tensor, links: Tensor, vertices: Tensor, lengths: Tensor) -> Tensor:
    moves = log_links(links.detach(), vertices)
    return ForwardBackward.apply(scores, links, moves, vertices, lengths)


def best_scores(scores: Tensor, moves: Tensor) -> Tensor:
    return prefixes(scores, moves, best=True)


def prefixes(scores: Tensor, moves: Tensor, best: bool) -> Tensor:  # -> [step, batch, vertex]
    """The best path, or the sum over paths, from the first vertex to each vertex at each step."""
    zeros = moves.new_zeros(len(moves), dtype=torch.int64)
    return _arrivals(scores, moves, zeros, zeros, best) + scores


def backtrack(best: Tensor, moves: Tensor, vertices: Tensor, lengths: Tensor) -> Tensor:
    """As `dag.backtrack`."""
    steps, batch, width = best.shape
    path = (vertices - 1)[:, None].repeat(1, steps)
    launch(_backtrack, (batch,), best, moves, vertices, lengths, path, steps, width, COLUMN=COLUMN)
    return path


class ForwardBackward(torch.autograd.Function):
    """The log-likelihood. `links` only receive the gradient: their values come as `moves`."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, links: Tensor, moves: Tensor, vertices: Tensor, lengths: Tensor
    ) -> Tensor:
        before = prefixes(scores, moves, best=False)
        ctx.save_for_backward(scores, moves, vertices, lengths, before)
        return before[lengths - 1, torch.arange(len(moves), device=moves.device), vertices - 1]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        scores, moves, vertices, lengths, before = ctx.saved_tensors
        steps, batch, width = scores.shape
        # A suffix is a prefix in the mirrored graph, where the padding comes first.
        mirrored = scores.flip(0, 2), moves.mT.flip(1, 2), steps - lengths, width - vertices
        after = _arrivals(*mirrored, best=False).flip(0, 2)
        # Every real step sums to the likelihood. Dividing by its own sum cancels shared rounding.
        after -= (before + after).logsumexp(-1, keepdim=True).nan_to_num(neginf=0.0)

        by_link, tiles = moves.new_zeros(moves.shape), triton.cdiv(width, TILE)
        arguments = before, after + scores, moves, grad, lengths, by_link, width
        launch(_link_gradient, (batch, tiles, tiles), *arguments, TILE=TILE)
        return (before + after).exp() * grad[:, None], by_link, None, None, None


def _arrivals(
    scores: Tensor,
    moves: Tensor,
    first_steps: Tensor,  # [batch] when paths start
    first_vertices: Tensor,  # [batch] and where
    best: bool,
) -> Tensor:  # [step, batch, vertex]
    """The score of arriving at each vertex, before that step's own score is added."""
    steps, batch, width = scores.shape
    arrivals = scores.new_full(scores.shape, -inf)
    rows = torch.arange(batch, device=scores.device)
    arrivals.index_put_((first_steps, rows, first_vertices), scores.new_zeros(batch))
    arguments = scores.contiguous(), moves.contiguous(), first_steps, first_vertices, arrivals
    # A launch a step, so that a few long sentences still occupy the whole card.
    grid = batch, triton.cdiv(width, TILE)
    for step in range(steps - 1):
        launch(_advance, grid, *arguments, step, width, BEST=best, TILE=TILE, num_warps=8)
    return arrivals


@triton.jit(do_not_specialize=["step", "width"])
def _advance(
    scores,
    moves,
    first_steps,
    first_vertices,
    arrivals,
    step,
    width,
    BEST: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One program takes one sentence from `step` to one tile of vertices at the next."""
    row, batch, left = tl.program_id(0).to(tl.int64), tl.num_programs(0), tl.program_id(1) * TILE
    taken = step - tl.load(first_steps + row).to(tl.int32)
    if taken >= 0:
        lowest = tl.load(first_vertices + row).to(tl.int32) + taken  # that a path can be at
        here, target = (step * batch + row) * width, left + tl.arange(0, TILE)
        moves += row * width * width
        end = tl.minimum(left + TILE, width) - 1  # no later vertex leads into the tile
        # A sum is held as exp(top) * total, with `top` finite since -inf - -inf is NaN.
        top = tl.full([TILE], NEVER if BEST else -1e30, tl.float32)
        total = tl.full([TILE], 0.0, tl.float32)
        for upper in range(lowest, end, TILE):
            source = upper + tl.arange(0, TILE)[:, None]
            real = source < end
            terms = tl.load(arrivals + here + source, real, NEVER)
            terms += tl.load(scores + here + source, real, NEVER)
            terms += tl.load(moves + source * width + target, real & (target < width), NEVER)
            raised = tl.maximum(top, tl.max(terms, 0))
            if not BEST:
                total = total * tl.exp(top - raised) + tl.sum(tl.exp(terms - raised), 0)
            top = raised
        if not BEST:
            top += tl.log(total)
        tl.store(arrivals + here + batch * width + target, top, target < width)


@triton.jit(do_not_specialize=["grad", "lengths", "width"])
def _link_gradient(before, after, moves, grad, lengths, by_link, width, TILE: tl.constexpr) -> None:
    """Sum, over steps, each prefix times each suffix. One program takes one block of links."""
    row, batch = tl.program_id(0).to(tl.int64), tl.num_programs(0)
    if tl.program_id(1) <= tl.program_id(2):
        source = tl.program_id(1) * TILE + tl.arange(0, TILE)[:, None]
        target = tl.program_id(2) * TILE + tl.arange(0, TILE)[None, :]
        total = tl.full([TILE, TILE], 0.0, tl.float32)
        for step in range(tl.load(lengths + row) - 1):
            here = (step * batch + row) * width
            prefix = tl.load(before + here + source, source < width, NEVER)
            suffix = tl.load(after + here + batch * width + target, target < width, NEVER)
            total += tl.exp(prefix + suffix)
        # On an edge the sum is at most 1 / link. Elsewhere it may have overflowed.
        link = (row * width + source) * width + target
        edge = tl.load(moves + link, (source < width) & (target < width), NEVER) > NEVER
        tl.store(by_link + link, total * tl.load(grad + row), edge)


@triton.jit(do_not_specialize=["vertices", "lengths", "steps", "width"])
def _backtrack(best, moves, vertices, lengths, path, steps, width, COLUMN: tl.constexpr) -> None:
    """One program takes one sentence. Of equal predecessors the first wins, as in `argmax`."""
    row, batch = tl.program_id(0).to(tl.int64), tl.num_programs(0)
    moves += row * width * width
    vertex, length = tl.load(vertices + row).to(tl.int32) - 1, tl.load(lengths + row)
    for done in range(length - 1):
        step = length - 2 - done
        top, chosen = NEVER, 0
        for upper in range(0, vertex, COLUMN):
            source = upper + tl.arange(0, COLUMN)
            terms = tl.load(best + (step * batch + row) * width + source, source < vertex, NEVER)
            terms += tl.load(moves + source * width + vertex, source < vertex, NEVER)
            score, index = tl.max(terms, 0, return_indices=True)
            chosen = tl.where(score > top, upper + index, chosen)
            top = tl.maximum(top, score)
        vertex = chosen
        tl.store(path + row * steps + step, vertex)
