"""Choosing the best few of many, and a random few of some."""

import torch
from torch import Tensor

BLOCK = 64


def top(
    scores: Tensor,  # [rows, vocab], overwritten outside `allowed`
    allowed: slice,
    count: int,
) -> tuple[Tensor, Tensor]:  # scores and ids, [rows, count], best first
    scores[:, : allowed.start] = -torch.inf
    scores[:, allowed.stop :] = -torch.inf
    rows, vocab = scores.shape
    if vocab % BLOCK or vocab < 4 * BLOCK * count or rows < 8:
        return _best(scores, count)
    # The best entries lie in the blocks with the best maxima, and a maximum without its index
    # is several times quicker to find.
    blocks = scores.view(rows, -1, BLOCK)
    chosen = _best(blocks.amax(-1), count)[1]  # [rows, count]
    inside = blocks.gather(1, chosen[..., None].expand(-1, -1, BLOCK)).flatten(1)
    values, places = _best(inside, count)
    return values, chosen.gather(1, places // BLOCK) * BLOCK + places % BLOCK


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    return scores.max(-1, keepdim=True) if count == 1 else scores.topk(count)


def lowest(
    keys: Tensor,  # [..., time]
    among: Tensor,  # [..., time] bool
    count: Tensor,  # [...]
) -> Tensor:  # [..., time] True at the `count` lowest keys; uniform keys give a random subset
    order = keys.masked_fill(~among, torch.inf).argsort(dim=-1, stable=True)
    return (order.argsort(-1) < count[..., None]) & among
