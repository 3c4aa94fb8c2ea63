"""Triton kernels for `projection.best_tokens`, which read the logits once.

Each tile of a row lists its own best, and then the lists are merged. So the few rows of a beam
still occupy many processors, and no block grows with the number of tokens wanted.
"""

# ruff: noqa: ANN001
# mypy: allow-untyped-defs, allow-incomplete-defs

from math import inf

import torch
import triton
import triton.language as tl
from torch import Tensor

from natlab.ops import projection
from natlab.ops.launch import launch

NEVER = tl.constexpr(-inf)
TILE = 2048  # logits
FEW = 32  # tokens that are looked up at once


def best(
    hidden: Tensor,
    weight: Tensor,
    allowed: slice | Tensor,
    count: int,
    tokens: Tensor | int | None,
    normalised: bool,
) -> tuple[Tensor, Tensor]:
    vocab, tiles = len(weight), triton.cdiv(len(weight), TILE)
    bans, span = (None, allowed) if isinstance(allowed, slice) else (allowed, slice(None))
    listed, one = (tokens, 0) if isinstance(tokens, Tensor) else (None, tokens or 0)
    extra = int(tokens is not None) if listed is None else listed.shape[1]
    scores = hidden.new_empty(len(hidden), count + extra, dtype=torch.float32)
    ids = hidden.new_empty(len(hidden), count, dtype=torch.int64)
    for rows in projection.chunks(hidden, weight):
        logits = hidden[rows] @ weight.T
        lists = scores.new_empty(len(logits), tiles, count)
        found = lists, torch.empty_like(lists, dtype=torch.int32)
        sums = scores.new_empty(len(logits), tiles) if normalised else None
        sizes = vocab, *span.indices(vocab)[:2], count
        launch(_list, (len(logits), tiles), logits, bans, *found, sums, *sizes, TILE=TILE)
        given = logits, *found, sums, None if listed is None else listed[rows], one
        arguments = *given, scores[rows], ids[rows], vocab, tiles, count, extra
        block = triton.next_power_of_2(tiles)
        launch(_merge, (len(logits),), *arguments, TILES=block, FEW=FEW, num_warps=1)
    return scores, ids


@triton.jit(do_not_specialize=["first", "stop", "count"])
def _list(
    logits, bans, lists, listed_ids, sums, vocab, first, stop, count, TILE: tl.constexpr
) -> None:
    """One program takes one tile of one row. Of equal logits the first wins."""
    row, left = tl.program_id(0).to(tl.int64), tl.program_id(1) * TILE
    here = row * tl.num_programs(1) + tl.program_id(1)
    ids = left + tl.arange(0, TILE)
    values = tl.load(logits + row * vocab + ids, ids < vocab, NEVER).to(tl.float32)
    if sums is not None:
        top = tl.maximum(tl.max(values, 0), -1e30)
        tl.store(sums + here, top + tl.log(tl.sum(tl.exp(values - top), 0)))
    allowed = (ids >= first) & (ids < stop)
    if bans is not None:
        allowed &= tl.load(bans + ids, ids < vocab, 0.0) == 0
    values = tl.where(values == values, values, -NEVER)  # NaN ranks first, as in PyTorch
    values = tl.where(allowed, values, NEVER)
    for rank in range(count):
        value, place = tl.max(values, 0, return_indices=True)
        tl.store(lists + here * count + rank, value)
        tl.store(listed_ids + here * count + rank, left + place)
        values = tl.where(ids == left + place, NEVER, values)


@triton.jit(do_not_specialize=["tokens", "one", "scores", "ids", "tiles", "count", "extra"])
def _merge(
    logits,
    lists,
    listed_ids,
    sums,
    tokens,
    one,
    scores,
    ids,
    vocab,
    tiles,
    count,
    extra,
    TILES: tl.constexpr,
    FEW: tl.constexpr,
) -> None:
    """One program takes one row."""
    row, tile = tl.program_id(0).to(tl.int64), tl.arange(0, TILES)
    logits += row * vocab
    scores += row * (count + extra)
    whole = 0.0
    if sums is not None:
        parts = tl.load(sums + row * tiles + tile, tile < tiles, NEVER)
        top = tl.max(parts, 0)
        whole = top + tl.log(tl.sum(tl.exp(parts - top), 0))
    heads = (row * tiles + tile) * count  # the best of each list that is still to be taken
    for rank in range(count):
        taken = tile == tl.argmax(tl.load(lists + heads, tile < tiles, NEVER), 0)
        chosen = tl.sum(tl.load(listed_ids + heads, taken, 0), 0)
        tl.store(ids + row * count + rank, chosen)
        # Looked up again, so that a score which agrees with PyTorch's vouches for its id.
        tl.store(scores + rank, tl.load(logits + chosen).to(tl.float32) - whole)
        heads += taken.to(tl.int64)
    for left in range(0, extra, FEW):
        place = left + tl.arange(0, FEW)
        token = one + tl.full([FEW], 0, tl.int32)
        if tokens is not None:
            token = tl.load(tokens + row * extra + place, place < extra, 0).to(tl.int32)
        score = tl.load(logits + token).to(tl.float32) - whole
        tl.store(scores + count + place, score, place < extra)
