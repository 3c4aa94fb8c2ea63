"""The first half of a feed-forward block."""

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.ops import kernels
from natlab.ops.linear import linear

ACTIVATIONS = {"relu": torch.relu, "gelu": F.gelu}


@kernels.replaced_by("activation_kernels.activated", kernels.FLOATS)
def activated(states: Tensor, weight: Tensor, bias: Tensor, activation: str) -> Tensor:
    """[..., dim], [inner, dim], [inner] -> [..., inner]"""
    return ACTIVATIONS[activation](linear(states, weight, bias))
