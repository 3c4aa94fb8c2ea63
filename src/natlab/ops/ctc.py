"""The CTC lattice (Graves et al., 2006): the likelihood of a target and its best alignment.

N tokens give 2N+1 states: even states are blanks, and odd state s is token (s-1)//2.
"""

from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from natlab.ops import kernels, shapes


def ctc_log_likelihood(
    emissions: Tensor,  # [batch, frame, 1 + token] log P(blank), then log P(each target token)
    target: Tensor,  # [batch, token] ids
    frames: Tensor,  # [batch]
    lengths: Tensor,  # [batch] tokens, possibly none; each target must fit in its frames
) -> Tensor:  # [batch]
    """Sum over every alignment. The gradient is exact, whether or not emissions are normalised."""
    return _ForwardBackward.apply(*_lattice(emissions, target, frames, lengths), 2 * lengths)


@torch.no_grad()
def ctc_alignment(
    emissions: Tensor,  # [batch, frame, 1 + token] as for the likelihood
    target: Tensor,  # [batch, token] ids
    frames: Tensor,  # [batch]
    lengths: Tensor,  # [batch]
) -> Tensor:  # [batch, frame] states; the final blank at padding
    """The most probable alignment."""
    scores, skips = _lattice(emissions, target, frames, lengths)
    best = _sweep(scores, skips, torch.zeros_like(lengths), best=True) + scores
    stay, step, skip = _sources(F.pad(best[:-1], (2, 0), value=-inf), skips)
    moves = torch.where(skip > torch.maximum(stay, step), 2, step > stay)  # [frame, batch, state]
    return _backtrack(moves, 2 * lengths)


@kernels.replaced_by("ctc_kernels.backtrack")
def _backtrack(
    moves: Tensor,  # [frame, batch, state] how many states to go back
    final: Tensor,  # [batch] the state after the last frame
) -> Tensor:  # [batch, frame] states
    states = [final[:, None]]
    for move in reversed(moves.unbind()):
        states.append(states[-1] - move.gather(1, states[-1]))
    return torch.cat(states[::-1], 1)[:, :-1]


def _lattice(
    emissions: Tensor, target: Tensor, frames: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Scores [frame + 1, batch, state], and the score [batch, state] of skipping into a state.

    Padded frames, and one more, allow only the final blank, so every path ends at one known place.
    """
    by_frame = F.pad(emissions.transpose(0, 1), (0, 0, 0, 0, 0, 1))
    blanks = by_frame[..., :1].expand_as(by_frame)
    scores = torch.stack([by_frame, blanks], -1).flatten(2)[..., 1:]

    state = torch.arange(scores.shape[2], device=scores.device)
    final = 2 * lengths[:, None]
    real = shapes.within(frames, len(scores)).T[..., None]
    padding = torch.where(~real & (state == final), 0.0, -inf)

    # The blank between two tokens may be skipped unless they are equal.
    skips = torch.full_like(scores[0], -inf)
    skips[:, 3::2].masked_fill_(target[:, 1:] != target[:, :-1], 0.0)
    return torch.where(real & (state <= final), scores, padding), skips


def _sources(previous: Tensor, skips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What reaches each state by staying, stepping and skipping, from [..., 2 + state] scores."""
    return previous[..., 2:], previous[..., 1:-1], previous[..., :-2] + skips


def _sweep(
    scores: Tensor,  # [frame, batch, state]
    skips: Tensor,  # [batch, state]
    start: Tensor,  # [batch] the state before the first frame
    best: bool,  # take the best path, not the sum over paths
) -> Tensor:  # [frame, batch, state]
    """The score of arriving in each state, before that frame's own score is added."""
    initial = torch.full_like(skips, -inf).scatter_(1, start[:, None], 0.0)
    return _arrivals(scores, skips, F.pad(initial, (2, 0), value=-inf), best)


@kernels.replaced_by("ctc_kernels.sweep")
def _arrivals(scores: Tensor, skips: Tensor, initial: Tensor, best: bool) -> Tensor:
    combine = torch.maximum if best else torch.logaddexp
    previous, arrivals = initial.clone(), scores.new_empty(scores.shape)
    for arrival, score in zip(arrivals, scores, strict=True):
        stay, step, skip = _sources(previous, skips)
        combine(combine(stay, step), skip, out=arrival)
        torch.add(arrival, score, out=stay)
    return arrivals


class _ForwardBackward(torch.autograd.Function):
    """The derivative by a state's score is the posterior probability of that state."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, skips: Tensor, final: Tensor) -> Tensor:
        before = _sweep(scores, skips, torch.zeros_like(final), best=False) + scores
        ctx.save_for_backward(scores, skips, final, before)
        return before[-1].amax(-1)  # only the final blank is possible there

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        scores, skips, final, before = ctx.saved_tensors
        # Mirrored, the skip into state s is a skip into state s-2.
        mirrored_skips = skips.roll(-2, 1).flip(1)
        start = skips.shape[1] - 1 - final
        after = _sweep(scores.flip(0, 2), mirrored_skips, start, best=False).flip(0, 2)
        return (before + after).softmax(-1) * grad[:, None], None, None
