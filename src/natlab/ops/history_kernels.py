"""A Triton kernel for `parts.history.recall`, which reads each hypothesis's own keys alone."""

# ruff: noqa: ANN001
# mypy: allow-untyped-defs, allow-incomplete-defs

from math import inf

import triton
import triton.language as tl
from torch import Tensor

from natlab.ops.launch import launch

NEVER = tl.constexpr(-inf)
TILE = 4096  # elements of keys that a program holds at once


def recall(
    projected: Tensor, keys: Tensor, values: Tensor, step: Tensor, origins: Tensor | None, _: object
) -> Tensor:
    if not (keys.is_contiguous() and values.is_contiguous()):  # a copy would take the writes
        raise ValueError("the cache is not contiguous")
    (batch, beam, _), (_, heads, steps, width) = projected.shape, keys.shape
    mixed = projected.new_empty(batch, beam, heads * width)
    block = triton.next_power_of_2(width)
    arguments = projected, keys, values, step, origins, mixed, beam, steps, width**-0.5
    blocks = {"HEAD": width, "WIDTH": block, "STEPS": max(min(TILE // block, 64), 1)}
    launch(_recall, (batch * beam, heads), *arguments, **blocks)
    return mixed


@triton.jit(do_not_specialize=["beam", "steps"])
def _recall(
    projected,
    keys,
    values,
    step,
    origins,
    mixed,
    beam,
    steps,
    scale,
    HEAD: tl.constexpr,
    WIDTH: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """One program takes one head of one hypothesis. It reads no slot that this step writes."""
    row, head, heads = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    column = tl.arange(0, WIDTH)
    real, now = column < HEAD, tl.load(step).to(tl.int32)
    projected += (row * 3 * heads + head) * HEAD + column
    query = tl.load(projected, real, 0.0).to(tl.float32) * scale
    key = tl.load(projected + heads * HEAD, real, 0.0)
    value = tl.load(projected + 2 * heads * HEAD, real, 0.0)
    cache = (row // beam * heads + head) * steps * beam * HEAD + column
    own = cache + (now * beam + row % beam) * HEAD
    fits = column < tl.where(now < steps, HEAD, 0)  # the interpreter cannot broadcast a bool
    tl.store(keys + own, key, fits)
    tl.store(values + own, value, fits)

    # A running softmax, which begins with the token itself.
    top, mixture = tl.sum(query * key.to(tl.float32), 0), value.to(tl.float32)
    total = tl.full([], 1.0, tl.float32)
    for first in range(0, now, STEPS):
        place = first + tl.arange(0, STEPS)
        past, slot = place < tl.minimum(now, steps), place * beam
        if origins is not None:
            slot += tl.load(origins + row * steps + place, past, 0)
        at, seen = cache[None, :] + slot[:, None] * HEAD, past[:, None] & real[None, :]
        scores = tl.sum(query[None, :] * tl.load(keys + at, seen, 0.0).to(tl.float32), 1)
        scores = tl.where(past, scores, NEVER)
        raised = tl.maximum(top, tl.max(scores, 0))
        weights, fade = tl.exp(scores - raised), tl.exp(top - raised)
        earlier = tl.load(values + at, seen, 0.0).to(tl.float32)
        mixture = mixture * fade + tl.sum(weights[:, None] * earlier, 0)
        total = total * fade + tl.sum(weights, 0)
        top = raised
    tl.store(mixed + (row * heads + head) * HEAD + column, mixture / total, real)
