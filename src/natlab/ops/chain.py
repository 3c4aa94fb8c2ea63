"""A linear-chain CRF on a lattice of a few tokens a position, with low-rank transitions."""

from typing import NamedTuple

import torch
from torch import Tensor


class Chain(NamedTuple):
    """A path scores its emissions, and `leaving` · `entering` between neighbours."""

    emissions: Tensor  # [rows, time, choice]
    leaving: Tensor  # [rows, time, choice, rank]
    entering: Tensor  # likewise

    def steps(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each position after the first, what leads into it and its emissions."""
        leaving, entering = self.leaving.unbind(1)[:-1], self.entering.unbind(1)[1:]
        return list(zip(leaving, entering, self.emissions.unbind(1)[1:], strict=True))


def first_path(chain: Chain) -> Tensor:  # [rows]
    """The score of taking the first choice at every position."""
    moves = chain.leaving[:, :-1, 0] * chain.entering[:, 1:, 0]
    return chain.emissions[..., 0].sum(1) + moves.sum((1, 2))


def log_partition(chain: Chain) -> Tensor:  # [rows]
    """The logarithm of the sum over all paths of the exponential of their scores."""
    total = chain.emissions[:, 0]
    for leaving, entering, emissions in chain.steps():
        total = torch.baddbmm(total[:, None], entering, leaving.mT).logsumexp(-1) + emissions
    return total.logsumexp(-1)


def best_path(chain: Chain) -> tuple[Tensor, Tensor]:  # its score, [rows]; choices, [rows, time]
    best, origins = chain.emissions[:, 0], []
    for leaving, entering, emissions in chain.steps():
        best, origin = torch.baddbmm(best[:, None], entering, leaving.mT).max(-1)
        best = best + emissions
        origins.append(origin)
    score, last = best.max(-1, keepdim=True)
    path = [last]
    for origin in reversed(origins):
        path.append(origin.gather(1, path[-1]))
    return score[:, 0], torch.cat(path[::-1], 1)
