"""Choosing the best few of many, and a random few of some."""

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.ops.shapes import is_exporting

BLOCK = 64


def top(
    scores: Tensor,  # [rows, vocab]; may be overwritten
    allowed: slice | Tensor,  # or [vocab]: 0 at the allowed ids, else minus infinity
    count: int,
) -> tuple[Tensor, Tensor]:  # scores and ids, [rows, count], best first
    rows, vocab = scores.shape
    in_blocks = vocab % BLOCK == 0 and vocab >= 4 * BLOCK * count and (is_exporting() or rows >= 8)
    if isinstance(allowed, slice) and is_exporting():  # where writing to a slice copies the whole
        ids = torch.arange(vocab)
        allowed = torch.where((ids >= allowed.start) & (ids < allowed.stop), 0, -torch.inf)
        if in_blocks and count > 1:
            return _top_of_blocks(scores, count, allowed)
    if isinstance(allowed, slice):
        scores[:, : allowed.start] = -torch.inf
        scores[:, allowed.stop :] = -torch.inf
    else:
        scores = scores.add_(allowed)
    return _top_of_blocks(scores, count) if in_blocks else _best(scores, count)


def _top_of_blocks(scores: Tensor, count: int, bans: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The best entries lie in the blocks with the best maxima, and a maximum without its index is
    several times quicker to find. `bans` [vocab] may be nonzero in the first and last blocks."""
    blocks = scores.view(-1, scores.shape[1] // BLOCK, BLOCK)
    if bans is None:
        chosen = _best(blocks.amax(-1), count)[1]  # [rows, count]
        inside = take_rows(blocks, chosen)
    else:  # blocks with a ban are always looked into, which saves a pass over all the scores
        bans = bans.view(-1, BLOCK)
        chosen = _best(blocks.amax(-1) + torch.where(bans.amin(1) < 0, 1e30, 0), count + 2)[1]
        inside = take_rows(blocks, chosen) + F.embedding(chosen, bans)
    values, places = _best(inside.flatten(1), count)
    if chosen.shape[1] == 1:
        return values, chosen * BLOCK + places
    return values, chosen.gather(1, places // BLOCK) * BLOCK + places % BLOCK


def take_rows(
    table: Tensor,  # [batch, rows, width]
    index: Tensor,  # [batch, count]
) -> Tensor:  # [batch, count, width]
    if is_exporting():  # one node, which copies whole rows
        shape, inputs = (*index.shape, table.shape[2]), (table, index[..., None])
        return torch.onnx.ops.symbolic(
            "GatherND", inputs, {"batch_dims": 1}, dtype=table.dtype, shape=shape
        )
    return table.gather(1, index[..., None].expand(-1, -1, table.shape[2]))


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    return scores.max(-1, keepdim=True) if count == 1 else scores.topk(count)


def lowest(
    keys: Tensor,  # [..., time]
    among: Tensor,  # [..., time] bool
    count: Tensor,  # [...]
) -> Tensor:  # [..., time] True at the `count` lowest keys; uniform keys give a random subset
    order = keys.masked_fill(~among, torch.inf).argsort(dim=-1, stable=True)
    return (order.argsort(-1) < count[..., None]) & among
