"""Deleting from and inserting into rows of tokens, and finding the fewest such edits."""

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BOS, MASK, PAD
from natlab.ops.shapes import longest, within


def edited(
    tokens: Tensor,  # [batch, time] each starts with BOS, which stays
    kept: Tensor,  # [batch, time] False at the tokens to delete, and at padding
    masks: Tensor | int,  # [batch, time] how many to insert after each token
    width: int,  # enough for every row
) -> Tensor:  # [batch, width]
    sizes = kept.long() + masks
    rows = torch.where(within(sizes.sum(1), width), MASK, PAD)
    # Whatever is not kept writes BOS over BOS.
    return rows.scatter(1, (sizes.cumsum(1) - sizes).where(kept, 0), tokens.where(kept, BOS))


def capped(counts: Tensor, room: Tensor) -> Tensor:  # [batch, time], [batch] -> [batch, time]
    """The counts from the left, for as long as their sum fits."""
    totals, room = counts.cumsum(1), room.clamp_min(0)[:, None]
    return totals.minimum(room) - (totals - counts).minimum(room)


def trimmed(tokens: Tensor) -> Tensor:  # [batch, time]
    """Without the columns that hold only padding, where shapes may follow the data."""
    width = longest((tokens != PAD).sum(1), tokens.shape[1])
    return tokens.index_select(1, torch.arange(width, device=tokens.device))


def with_next(states: Tensor) -> Tensor:  # [batch, time, dim] -> [batch, time, 2 * dim]
    """Both sides of the gap after each position."""
    return torch.cat([states, F.pad(states, (0, 0, 0, 1))[:, 1:]], -1)


def common_places(drafts: Tensor, targets: Tensor) -> Tensor:  # all [batch, time], then padding
    """Each draft token's place in its target under a longest common subsequence, or -1 if it is to
    be deleted. Traced back from the end, it prefers inserting to deleting, and that to keeping."""
    same = (drafts[:, :, None] == targets[:, None]) & (drafts != PAD)[:, :, None]
    # Entry j of row i is the length that i tokens of the draft and j of the target have in common.
    rows = [targets.new_zeros(len(targets), targets.shape[1] + 1)]
    for matches in same.unbind(1):
        row = rows[-1][:, 1:].maximum(rows[-1][:, :-1] + matches)
        rows.append(F.pad(row.cummax(1).values, (1, 0)))
    left, places = rows[-1][:, -1:], []
    for row, above in zip(rows[:0:-1], rows[-2::-1], strict=True):
        column = (row < left).sum(1, keepdim=True)
        kept = above.gather(1, column) < left
        places.append((column - 1).where(kept, -1))
        left = left - kept.long()
    return torch.cat(places[::-1], 1)
