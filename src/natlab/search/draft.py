"""Drafting from a lattice: find where the accepted prefix has got to, and read on from there.

A lattice is computed once. The prefix may hold tokens that it never expected, so every emission has
a floor. A draft is word ids, then PAD.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BLANK, PAD
from natlab.ops.shapes import rounds, within

FLOOR = 1e-4


def dag_advance(
    places: Tensor,  # [batch, vertex] the distribution of the prefix's last vertex
    links: Tensor,  # [batch, vertex, vertex]
    vertices: Tensor,  # [batch]
    emitted: Tensor,  # [batch, new, vertex] log P_j of each new token
    counts: Tensor,  # [batch] how many of them are real
    floor: float = FLOOR,
) -> Tensor:  # [batch, vertex]
    weights = (emitted.exp() + floor) * within(vertices - 1, links.shape[1])[:, None]
    steps = [places[:, None]]
    for weight in weights[:, : rounds(counts, weights.shape[1]), None].unbind(1):
        # Staying in place, at the floor's odds, lets the prefix hold a token that the graph lacks.
        moved = torch.bmm(steps[-1], links).mul_(weight).add_(steps[-1], alpha=floor)
        steps.append(moved.div_(moved.sum(-1, keepdim=True)))
    return torch.cat(steps, 1)[torch.arange(len(counts), device=counts.device), counts]


def dag_draft(
    places: Tensor,  # [batch, vertex]
    links: Tensor,  # [batch, vertex, vertex]
    scores: Tensor,  # [batch, vertex] each best token's log-probability
    readings: Tensor,  # [batch, vertex, length] the lookahead text from each vertex on
) -> Tensor:  # [batch, length]
    first = (torch.bmm(places[:, None], links)[:, 0] * scores.exp()).argmax(1)
    return readings[torch.arange(len(first), device=first.device), first]


def ctc_advance(
    ends: Tensor,  # [batch, 2, frame + 1] log p of the prefix after so many frames, ending in
    # a blank and ending in its last token
    blanks: Tensor,  # [batch, frame + 1] running sums of log P(blank), from 0
    emitted: Tensor,  # [batch, new, frame] log P of each new token
    repeats: Tensor,  # [batch, new] True where a token equals the one before
    counts: Tensor,  # [batch]
) -> Tensor:  # [batch, 2, frame + 1]
    def arrive(ready: Tensor, stay: Tensor) -> Tensor:
        """The recursion x[j] = P[j] (x[j - 1] + ready[j - 1]), without a loop over frames."""
        return F.pad((ready - stay)[:, :-1].logcumsumexp(1), (1, 0), value=-math.inf) + stay

    stays, steps = running(emitted), [ends]
    for index in range(rounds(counts, emitted.shape[1])):
        blank, token = steps[-1].unbind(1)
        token = arrive(
            blank.where(repeats[:, index, None], blank.logaddexp(token)), stays[:, index]
        )
        steps.append(torch.stack([arrive(token, blanks), token], 1))
    return torch.stack(steps, 1)[torch.arange(len(counts), device=counts.device), counts]


def running(scores: Tensor) -> Tensor:  # [..., frame] -> [..., frame + 1]
    return F.pad(scores.clamp_min(math.log(FLOOR)).cumsum(-1), (1, 0))


def ctc_draft(
    ends: Tensor,  # [batch, 2, frame + 1]
    rest: Tensor,  # [batch, frame + 1] the best log p of all later frames; -inf past the last
    symbols: Tensor,  # [batch, frame] each frame's best; BLANK at padding
    last: Tensor,  # [batch] the prefix's last token
    length: int,
) -> Tensor:  # [batch, length]
    best, first = (ends.logsumexp(1) + rest).max(1, keepdim=True)
    frame = torch.arange(symbols.shape[1], device=symbols.device)
    before = last[:, None].where(frame == first, symbols.roll(1, 1))
    kept = (frame >= first) & (symbols != BLANK) & (symbols != before) & (best > -math.inf)
    order = (~kept).argsort(dim=1, stable=True)
    return F.pad(symbols.where(kept, PAD).gather(1, order), (0, length - len(frame)), value=PAD)
