"""Rotary positions (Su et al., 2021): each pair of a query's or key's numbers is turned by an angle
that grows with its position, so that attention sees how far apart two tokens are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from natlab.ops.shapes import is_exporting, precise

# The slowest pair turns by about one radian in so many tokens. A language model takes 10,000, but
# most pairs would then hardly turn within one sentence.
BASE = 100.0


def _turned(projected: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(precise(projected).unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).to(projected.dtype)


class _Turn(torch.autograd.Function):
    """The gradient is turned back, so no copy of the input is kept."""

    @staticmethod
    def forward(ctx: Any, projected: Tensor, turns: Tensor) -> Tensor:
        ctx.turns = turns
        return _turned(projected, turns)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _turned(gradient.contiguous(), ctx.turns.conj_physical()), None


def rotation(
    places: Tensor,  # broadcasts to [rows, time]
    like: Tensor,  # [rows, time, dim]
    heads: int,
) -> Callable[[Tensor], Tensor]:  # of queries, keys and values side by side, [rows, time, 3 * dim]
    """Made once for all the layers of a stack."""
    pairs = like.shape[-1] // heads // 2
    dtype = torch.promote_types(like.dtype, torch.float32)
    rates = BASE ** (torch.arange(pairs, dtype=dtype, device=like.device) / -pairs)
    rates = torch.stack([rates, rates, torch.zeros_like(rates)])  # the values stay as they are
    if is_exporting():
        angles = places.expand(like.shape[:2]).reshape(-1, 1, 1) * rates
        return partial(_exported, angles.cos(), angles.sin(), heads)
    angles = places[..., None] * rates[:, None].expand(-1, heads, -1).flatten()
    turns = torch.complex(angles.cos(), angles.sin())
    return lambda projected: _Turn.apply(projected, turns)


def _exported(cos: Tensor, sin: Tensor, heads: int, projected: Tensor) -> Tensor:
    """ONNX has no complex numbers. Its own operator takes the three projections as a sentence."""
    rows = projected.reshape(-1, 3, projected.shape[-1] // 3)
    turned = torch.onnx.ops.rotary_embedding(rows, cos, sin, interleaved=True, num_heads=heads)
    return turned.reshape(projected.shape)
