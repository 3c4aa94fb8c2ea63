"""A batch, and what an objective makes of it."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.networks.base import Component, Network

# Scalars that are logged. "loss" is also minimised, unless there is a "minimised" beside it.
type Terms = dict[str, Tensor]


class Batch(NamedTuple):
    """One share of an update. Its two means weigh it by its part of the tokens or sentences."""

    source: Tensor  # [batch, source] BOS, words, EOS, then PAD
    target: Tensor  # [batch, time] likewise
    counted: Tensor  # [batch] False for rows that only fill a bucket
    token_share: Tensor  # scalar: this batch's part of the update's target tokens
    sentence_share: Tensor  # scalar: its part of the update's sentences
    progress: Tensor  # scalar: 0 at the first update, 1 at the last; NaN unless `scheduled`
    smoothing: Tensor  # scalar: the study's label smoothing

    @property
    def lengths(self) -> Tensor:  # [batch] of the targets, with BOS and EOS
        return (self.target != PAD).sum(1)

    def token_mean(self, values: Tensor, scored: Tensor | None = None) -> Tensor:
        """Both are [batch, time]. Without `scored`, the mean is over the targets after BOS."""
        scored = (self.target[:, 1:] != PAD if scored is None else scored) & self.counted[:, None]
        return values.where(scored, 0).sum() / scored.sum().clamp_min(1) * self.token_share

    def sentence_mean(self, values: Tensor) -> Tensor:  # [batch]
        count = self.counted.sum().clamp_min(1)
        return values.where(self.counted, 0).sum() / count * self.sentence_share


class Objective[N: Network](Component):
    """It has no weights and no state. Its settings are among the network's `options`."""

    # Whether the network's `likelihood` is the distribution that this trains. It is never
    # inherited: a subclass that trains another would give wrong numbers.
    has_likelihood: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.has_likelihood = vars(cls).get("has_likelihood", "log_probability" in vars(cls))

    def __call__(self, network: N, batch: Batch) -> Terms:
        raise NotImplementedError

    def scheduled(self, network: N) -> bool:
        """Whether it reads `batch.progress`. If not, a longer training can continue a shorter."""
        return False

    def log_probability(self, network: Any, source: Tensor, target: Tensor) -> Tensor:
        """[batch] log p(target | source), without smoothing or glancing."""
        return network.likelihood(source, target)


def layer_mean(losses: list[Tensor]) -> Tensor:
    """Over the layers that predict: the last alone, or with DSLP all of them."""
    return losses[0] if len(losses) == 1 else torch.stack(losses).mean(0)
