"""Triton kernels for the functions in `beam`, whose arguments they take."""

# ruff: noqa: ANN001
# mypy: allow-untyped-defs, allow-incomplete-defs

from math import inf
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from natlab.ops.launch import launch

NEVER = tl.constexpr(-inf)
STEPS = 128  # of a history, copied at once


def _like(*tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(tensor.new_empty(tensor.shape) for tensor in tensors)


def continuations(totals: Tensor, scores: Tensor, ids: Tensor) -> tuple[Tensor, ...]:
    batch, width, count = ids.shape
    results = _like(totals, ids[..., 0], ids[..., 0], totals)
    arguments, block = (totals, scores, ids, *results, width, count), triton.next_power_of_2(width)
    launch(_continuations, (batch,), *arguments, WIDTH=block, num_warps=1)
    return results


def collect_endings(*given: Any) -> tuple[Tensor, ...]:
    *tensors, length_penalty = given
    (batch, width, steps), results = tensors[2].shape, _like(*tensors[-3:])
    arguments = *tensors, float(length_penalty), *results, width, steps
    block = triton.next_power_of_2(width)
    launch(_collect_endings, (batch,), *arguments, WIDTH=block, STEPS=STEPS, num_warps=1)
    return results


def descend(history: Tensor, origins: Tensor, *given: Tensor) -> tuple[Tensor, ...]:
    (batch, width, steps), results = history.shape, _like(history, origins)
    arguments = history, origins, *given, *results, width, steps
    launch(_descend, (batch * width,), *arguments, STEPS=STEPS, num_warps=1)
    return results


@triton.jit(do_not_specialize=["width", "count"])
def _continuations(
    totals, scores, ids, best, words, parents, endings, width, count, WIDTH: tl.constexpr
) -> None:
    """One program takes one sentence, and merges its hypotheses' sorted lists of words."""
    first, lane = tl.program_id(0).to(tl.int64) * width, tl.arange(0, WIDTH)
    row, real = first + lane, lane < width
    total = tl.load(totals + row, real, 0.0)
    tl.store(endings + row, total + tl.load(scores + row * (count + 1) + count, real, 0.0), real)
    used = tl.full([WIDTH], 0, tl.int32)
    for rank in range(width):
        left = real & (used < count)
        value = total + tl.load(scores + row * (count + 1) + used, left, 0.0)
        # NaN ranks first, as in PyTorch, and even an impossible word ranks above none.
        order = tl.where(value == value, tl.maximum(value, -3e38), -NEVER)
        parent = tl.argmax(tl.where(left, order, NEVER), 0)
        taken = lane == parent
        tl.store(best + first + rank, tl.sum(tl.where(taken, value, 0.0), 0))
        tl.store(words + first + rank, tl.sum(tl.load(ids + row * count + used, taken, 0), 0))
        tl.store(parents + first + rank, parent)
        used += taken.to(tl.int32)


@triton.jit(do_not_specialize=["width", "steps"])
def _collect_endings(
    endings,
    rivals,
    history,
    length,
    at_limit,
    done,
    finished,
    best_score,
    tokens,
    length_penalty,
    new_finished,
    new_best_score,
    new_tokens,
    width,
    steps,
    WIDTH: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """One program takes one sentence."""
    sentence, lane = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH)
    first, size = sentence * width, tl.load(length)
    ending = tl.load(endings + first + lane, lane < width, NEVER)
    contested = tl.load(at_limit + sentence) == 0
    ahead = tl.full([WIDTH], 0, tl.int32)
    for other in range(width):
        ahead += (tl.load(endings + first + other) > ending).to(tl.int32)
        ahead += ((tl.load(rivals + first + other) > ending) & contested).to(tl.int32)
    ends = (ahead < width) & (ending > NEVER) & (size > 1) & (tl.load(done + sentence) == 0)
    ranked = tl.where(ends, ending / tl.exp(length_penalty * tl.log(size.to(tl.float32))), NEVER)
    score, winner = tl.max(ranked, 0, return_indices=True)
    before = tl.load(best_score + sentence)
    tl.store(new_best_score + sentence, tl.maximum(score, before))
    tl.store(new_finished + sentence, tl.load(finished + sentence) + tl.sum(ends.to(tl.int32), 0))
    for left in range(0, steps, STEPS):
        place = left + tl.arange(0, STEPS)
        ended = tl.load(history + (first + winner) * steps + place, place < steps, 0)
        kept = tl.load(tokens + sentence * steps + place, place < steps, 0)
        best = tl.where(score > before, ended, kept)
        tl.store(new_tokens + sentence * steps + place, best, place < steps)


@triton.jit(do_not_specialize=["width", "steps"])
def _descend(
    history,
    origins,
    parents,
    words,
    step,
    new_history,
    new_origins,
    width,
    steps,
    STEPS: tl.constexpr,
) -> None:
    """One program takes one hypothesis."""
    row = tl.program_id(0).to(tl.int64)
    parent, word, now = tl.load(parents + row), tl.load(words + row), tl.load(step)
    for left in range(0, steps, STEPS):
        place = left + tl.arange(0, STEPS)
        old, new = (row - row % width + parent) * steps + place, row * steps + place
        real = place < steps
        tl.store(
            new_history + new, tl.where(place == now, word, tl.load(history + old, real)), real
        )
        writer = tl.where(place == now, parent, tl.load(origins + old, real))
        tl.store(new_origins + new, writer, real)
