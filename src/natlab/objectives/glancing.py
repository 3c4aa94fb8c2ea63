"""Glancing (Qian et al., 2021): a first pass decides how much of the target a second may see."""

from dataclasses import dataclass

from torch import Tensor

from natlab.errors import between
from natlab.networks.base import NoOptions


@dataclass(frozen=True, kw_only=True)
class Glancing(NoOptions):
    glance_start: float = 0.5  # hints per wrong token at the first update
    glance_end: float = 0.1
    glance_until: float = 2 / 3  # the part of `updates` over which the ratio falls; then it holds

    def __post_init__(self) -> None:
        super().__post_init__()
        between(self, glance_start=(0, 1), glance_end=(0, 1))
        if not 0 < self.glance_until <= 1:
            raise ValueError("glance_until must be above 0 and at most 1")

    @property
    def glances(self) -> bool:
        return bool(self.glance_start or self.glance_end)

    def ratio(self, progress: Tensor) -> Tensor:
        fallen = (progress / self.glance_until).clamp_max(1)
        return self.glance_start + fallen * (self.glance_end - self.glance_start)
