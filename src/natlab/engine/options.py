"""The `training` and `inference` settings of a study."""

from dataclasses import dataclass
from typing import Literal

from natlab.errors import at_most, below_one, between

Precision = Literal["auto", "fp32", "bf16", "fp16"]
LONGEST_INTERVAL = 2000  # updates between validations, by default
HOLD = 1000  # the update until which `hold_sqrt` keeps the full rate


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    updates: int = 100_000
    batch_tokens: int = 8192  # sentences times the longest side, in one forward pass
    accumulate: int = 1  # batches in one update
    optimiser: Literal["adamw", "muon"] = "adamw"  # Muon takes the layers' matrices alone
    lr: float = 5e-4  # at the end of the warm-up
    warmup: int = 4000
    schedule: Literal["inverse_sqrt", "hold_sqrt", "linear", "constant"] = "inverse_sqrt"
    ema: bool = False  # the model is a moving average of the weights, over their last tenth or so
    beta1: float = 0.9  # Muon's momentum too
    beta2: float = 0.98
    weight_decay: float = 0.01
    label_smoothing: float = 0.1
    clip: float = 0.0  # the largest gradient norm; 0 is no limit
    precision: Precision = "auto"
    validate_every: int = 0  # updates; 0 is a twentieth of the run, at most 2,000
    average: int = 5  # how many of the best checkpoints
    patience: int = 10  # stop after this many validations without a new best; 0 is never
    checkpoint_seconds: float = 600

    def __post_init__(self) -> None:
        for name in ("updates", "batch_tokens", "accumulate", "lr", "average"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0")
        below_one(self, "beta1", "beta2", "label_smoothing")
        for name, value in vars(self).items():
            if not isinstance(value, str) and value < 0:
                raise ValueError(f"{name} cannot be negative")
        at_most(self, accumulate=10_000)

    def rate(self, update: int) -> float:
        """The learning rate of an update, counted from 1."""
        if update <= self.warmup:
            return self.lr * update / self.warmup
        if self.schedule == "linear":
            return self.lr * (self.updates + 1 - update) / (self.updates + 1 - self.warmup)
        if self.schedule == "constant":
            return self.lr
        falls_from = max(self.warmup, HOLD if self.schedule == "hold_sqrt" else 1)
        return self.lr * min(falls_from / update, 1) ** 0.5

    @property
    def interval(self) -> int:
        """Updates between validations."""
        return self.validate_every or min(max(self.updates // 20, 10), LONGEST_INTERVAL)

    @property
    def may_validate_less_often(self) -> bool:
        """Whether more `updates` could make the interval a multiple of this one."""
        return not self.validate_every and 2 * self.interval <= LONGEST_INTERVAL

    def validates(self, update: int) -> bool:
        return update % self.interval == 0 or update == self.updates


@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    batch_size: int = 128  # sentences; fewer when they are long
    precision: Precision | Literal["int8"] = "auto"  # int8 is for a CPU
    shortlist: int = 0  # target pieces that each source piece suggests; 0 is no shortlist

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise ValueError("batch_size must be at least 1")
        between(self, shortlist=(0, 1000))
