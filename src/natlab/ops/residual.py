"""What lies between two branches of a Transformer: dropout, the residual sum and a layer norm."""

import torch.nn.functional as F
from torch import Tensor

from natlab.ops import kernels

WIDEST = 8192  # states whose row a kernel can hold


def dropped(
    values: Tensor,  # [..., dim]
    pool: Tensor | None,  # [many] zeros, and the scale of what is kept; None drops nothing
    starts: Tensor | None,  # [positions] where in the pool each position's mask begins
) -> Tensor:
    if pool is None or starts is None:
        return values
    return values * pool.unfold(0, values.shape[-1], 1).index_select(0, starts).view(values.shape)


def add_and_normalise(
    states: Tensor,  # [..., dim]
    update: Tensor,  # likewise
    pool: Tensor | None,  # the update's dropout, as `dropped` takes it
    starts: Tensor | None,
    weight: Tensor,  # [dim], of the norm
    bias: Tensor,
    eps: float,
) -> tuple[Tensor, Tensor]:  # the sum, and the sum normalised
    function = _fused if states.shape[-1] <= WIDEST else _plain
    return function(states, update, pool, starts, weight, bias, eps)


def _plain(
    states: Tensor,
    update: Tensor,
    pool: Tensor | None,
    starts: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    eps: float,
) -> tuple[Tensor, Tensor]:
    total = states + dropped(update, pool, starts)
    return total, F.layer_norm(total, weight.shape, weight, bias, eps)


_fused = kernels.replaced_by("residual_kernels.add_and_normalise", kernels.FLOATS)(_plain)
