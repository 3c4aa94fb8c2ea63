"""AdamW and Muon over one flat vector, with a half-precision working copy of the model.

Nothing here reads from the device. Unlike autocast, a working copy casts each weight once an
update, and has no cache for a pass without gradients to spoil.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from natlab.engine.groups import ADAMW, Groups
from natlab.engine.muon import muon_step
from natlab.engine.options import TrainingOptions
from natlab.methods.base import Method

FIRST_SCALE, SCALE_GROWTH = 1024.0, 2 ** (1 / 1000)  # of the loss, in fp16 alone
# Beside Muon, the embeddings and the other weights of AdamW's learn best at a higher rate.
BESIDE_MUON = 2.5
# The moving average weighs update t by t to this power. Unlike a fixed decay, that suits a
# training of any length, and so one that is later made longer.
EMA_POWER = 8
COUNTERS = ("steps", "skipped", "skipped_in_a_row", "scale")


class Optimiser:
    def __init__(self, master: Method, options: TrainingOptions, dtype: torch.dtype) -> None:
        self.options, self.groups = options, Groups(master, options.optimiser == "muon")
        self.weights, _ = self.groups.gather(master)  # fp32; `master` follows every change to it
        # What the updates change. With `ema`, the weights are its moving average.
        self.live = self.weights.clone() if options.ema else self.weights
        self.vectors = ("weights", "mean", "square", *["live"] * options.ema)
        self.model = copy.deepcopy(master).to(dtype)
        self.working, self.parameters = self.groups.gather(self.model)
        self.gradient, self.mean, self.square = (torch.zeros_like(self.weights) for _ in range(3))
        self.steps, self.skipped, self.skipped_in_a_row = (
            self.weights.new_zeros(()) for _ in range(3)
        )
        self.scaling = dtype == torch.float16
        self.scale = self.weights.new_full((), FIRST_SCALE if self.scaling else 1.0)

    def accumulate(self, loss: Tensor) -> None:
        parts = torch.autograd.grad(loss * self.scale, self.parameters, materialize_grads=True)
        self.gradient += torch.cat([part.flatten() for part in parts])

    def step(self, rate: float) -> Tensor:
        """Apply the gathered gradient unless it overflowed. Returns its norm."""
        options = self.options
        norm = torch.linalg.vector_norm(self.gradient) / self.scale
        overflow = (~norm.isfinite()).float()
        divisor = self.scale * (norm / options.clip).clamp_min(1) if options.clip else self.scale
        self.steps += 1 - overflow
        for name, group in self.groups.named.items():
            vectors = self.live, self.gradient, self.mean, self.square
            weights, gradient, mean, square = map(group.of, vectors)
            if name != ADAMW:
                gradient.div_(divisor).nan_to_num_(0, 0, 0)
                settings = rate, options.beta1, options.weight_decay
                muon_step(weights, gradient, mean, *settings, 1 - overflow, self.working.dtype)
                continue
            # The kernel behind torch.optim.AdamW(fused=True), whose import takes over a second.
            torch._fused_adamw_(
                [weights], [gradient], [mean], [square], [], [self.steps],
                lr=rate * (BESIDE_MUON if options.optimiser == "muon" else 1),
                beta1=options.beta1, beta2=options.beta2, eps=1e-8,
                weight_decay=options.weight_decay, amsgrad=False, maximize=False,
                grad_scale=divisor, found_inf=overflow,
            )  # fmt: skip
        self.gradient.zero_()
        self.working.copy_(self.live)
        if options.ema:
            kept = (1 - 1 / self.steps.clamp_min(1)) ** (EMA_POWER + 1)
            self.weights.lerp_(self.live, (1 - kept) * (1 - overflow))
        self.skipped += overflow
        self.skipped_in_a_row.add_(1).mul_(overflow)
        if self.scaling:
            self.scale *= torch.where(overflow.bool(), 0.5, SCALE_GROWTH)
        return norm

    def state(self) -> dict[str, Tensor]:
        """With keys such as "weights/embedding.weight" and "steps"."""
        state = {name: getattr(self, name) for name in COUNTERS}
        for kind in self.vectors:
            state |= self.groups.by_name(kind, getattr(self, kind))
        return state

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        """Take a saved state, in place: captured graphs hold these addresses."""
        for kind in (*self.vectors, *COUNTERS):
            getattr(self, kind).copy_(self.groups.joined(kind, tensors))
        self.working.copy_(self.live)

    def take_mean(self, snapshots: Iterable[Mapping[str, Tensor]]) -> None:
        """Set the weights to the mean of some saved ones."""
        total, count = torch.zeros(()), 0
        for snapshot in snapshots:
            total, count = total + self.groups.joined("weights", snapshot), count + 1
        self.weights.copy_(total / count)

    @contextmanager
    def validating(self) -> Iterator[None]:
        """The working copy holds the weights that would be saved."""
        self.working.copy_(self.weights)
        self.model.eval()
        yield
        self.model.train()
        self.working.copy_(self.live)
