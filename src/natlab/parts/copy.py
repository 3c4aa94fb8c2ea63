"""Stretching a source over the target's length, as input to a parallel decoder."""

import math

import torch
from torch import Tensor, nn

from natlab.ops.shapes import precise


def _centres(source_lengths: Tensor, lengths: Tensor, width: int) -> Tensor:
    """Where each target position falls in the source; [batch], [batch, K] -> [batch, K, width]."""
    last = (source_lengths - 1)[:, None, None]
    position = torch.arange(width, device=lengths.device)
    return (position * last / (lengths[..., None] - 1).clamp_min(1)).minimum(last)


def uniform_copy(
    states: Tensor,  # [batch, source, dim]
    real: Tensor,  # [batch, source]
    lengths: Tensor,  # [batch, K]
    width: int,
) -> Tensor:  # [batch, K, width, dim]
    return _copied(states, (_centres(real.sum(1), lengths, width) + 0.5).long())


def fairseq_copy(states: Tensor, real: Tensor, lengths: Tensor, width: int) -> Tensor:
    """`uniform_copy` with fairseq's rounding, which often goes the other way between two tokens."""
    last = (real.sum(1) - 1)[:, None, None]
    steps = last / (lengths[..., None] - 1).clamp_min(1)
    places = (steps * torch.arange(width, device=lengths.device)).round()
    return _copied(states, places.long().minimum(last))


def _copied(states: Tensor, places: Tensor) -> Tensor:  # places are [batch, K, width]
    copied = states.gather(1, places.flatten(1)[..., None].expand(-1, -1, states.shape[-1]))
    return copied.unflatten(1, (-1, places.shape[2]))


def stretched(states: Tensor, real: Tensor, lengths: Tensor, width: int) -> Tensor:
    """As `uniform_copy`, but a position between two of the source's takes some of each."""
    centres = _centres(real.sum(1), lengths, width).flatten(1)[..., None]
    distance = (torch.arange(real.shape[1], device=real.device) - centres).abs()
    return ((1 - distance).clamp_min(0).to(states.dtype) @ states).unflatten(1, (-1, width))


class SoftCopy(nn.Module):
    """Each position takes a mean of the source, weighted by nearness (Wei et al., 2019)."""

    def __init__(self) -> None:
        super().__init__()
        self.log_temperature = nn.Parameter(torch.tensor([math.log(0.3)]))

    def weights(self, used: Tensor, lengths: Tensor, width: int) -> Tensor:
        """[batch, K, width, source]. Used positions are neighbours, whatever lies between."""
        rank = (used.cumsum(1) - 1)[:, None, None]
        distance = (rank - _centres(used.sum(1), lengths, width)[..., None]).abs()
        scores = -distance / precise(self.log_temperature).exp()
        return scores.masked_fill(~used[:, None, None], -torch.inf).softmax(-1)

    def forward(self, states: Tensor, used: Tensor, lengths: Tensor, width: int) -> Tensor:
        """Shapes as in `uniform_copy`."""
        weights = self.weights(used, lengths, width).to(states.dtype)
        return (weights.flatten(1, 2) @ states).unflatten(1, (-1, width))
