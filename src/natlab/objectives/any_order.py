"""Order-agnostic cross-entropy (Du et al., 2021): each word is scored where it fits best."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from natlab.errors import below_one
from natlab.networks.parallel import Parallel, ParallelOptions
from natlab.objectives.base import Batch
from natlab.objectives.filling import FillAll
from natlab.ops.projection import smoothed_loss, token_log_probs


@dataclass(frozen=True, kw_only=True)
class AnyOrderOptions(ParallelOptions):
    truncation: float = 0.15  # a match that is less likely than this is not learnt from

    def __post_init__(self) -> None:
        super().__post_init__()
        below_one(self, "truncation")


def best_order(
    log_probs: Tensor,  # [batch, position, token]
    free: Tensor,  # [batch, position] False where a token must stay in its place
) -> Tensor:  # [batch, position] the token that each takes, in the likeliest one-to-one matching
    from scipy.optimize import linear_sum_assignment

    # An overflow in fp16 must reach the optimiser, which skips the update. SciPy would raise.
    gains = log_probs.detach().nan_to_num(0, 0, 0).cpu().numpy()
    orders = np.tile(np.arange(free.shape[1]), (len(free), 1))
    for order, gain, row in zip(orders, gains, free.cpu().numpy(), strict=True):
        order[row] = order[row][linear_sum_assignment(gain[row][:, row], maximize=True)[1]]
    return torch.from_numpy(orders).to(free.device)


def matched_entropy(network: Parallel, batch: Batch, hidden: Tensor, scored: Tensor) -> Tensor:
    wanted = batch.target[:, None].expand(-1, scored.shape[1], -1)
    log_probs, mean = token_log_probs(hidden, network.embedding.weight, wanted, scored)
    matched = log_probs.gather(2, best_order(log_probs, scored)[..., None])[..., 0]
    matched = matched.masked_fill(matched.exp() < network.options.truncation, 0)
    return smoothed_loss(matched, mean, batch.smoothing)


class AnyOrder(FillAll):
    capturable = False  # the matching is found on the host
    has_likelihood = True

    def __init__(self) -> None:
        super().__init__(matched_entropy)
