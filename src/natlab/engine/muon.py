"""Muon (Jordan et al., 2024): a matrix moves along its momentum with every singular value set
near 1, so that rare directions are learnt as quickly as common ones."""

import torch
from torch import Tensor

STEPS, (LINEAR, CUBIC, QUINTIC) = 5, (3.4445, -4.7750, 2.0315)
ADAM_SIZE = 0.2  # of each number of a typical AdamW update, so that one rate serves both


def orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:  # [count, rows, columns]
    """By Newton-Schulz iteration, in `dtype`."""
    tall = matrices.shape[1] > matrices.shape[2]
    norms = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
    x = (matrices / norms.clamp_min(1e-7)).to(dtype)
    for _ in range(STEPS):
        gram = x.mT @ x if tall else x @ x.mT  # the smaller of the two
        factor = torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        x = torch.baddbmm(x, *((x, factor) if tall else (factor, x)), beta=LINEAR)
    return x


def muon_step(
    weights: Tensor,  # [count, rows, columns]; changed in place
    gradient: Tensor,  # likewise, and finite
    momentum: Tensor,  # likewise
    rate: float,
    beta: float,
    decay: float,
    taken: Tensor,  # scalar: 1, or 0 to leave the weights and the momentum as they are
    dtype: torch.dtype,
) -> None:
    momentum.lerp_(gradient, (1 - beta) * taken)
    direction = orthogonalised(gradient.lerp_(momentum, beta), dtype)
    size = rate * ADAM_SIZE * max(weights.shape[1:]) ** 0.5
    weights.mul_(1 - rate * decay * taken).addcmul_(direction, taken, value=-size)
