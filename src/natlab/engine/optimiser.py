"""Adam over one flat vector, with a half-precision working copy of the model.

With the weights in one tensor, clipping, the update and a checkpoint are a few kernels whatever
the model, and nothing here reads from the device. Unlike autocast, a working copy casts each
weight once an update, and has no cache for a pass without gradients to spoil.
"""

import copy

import torch
from torch import Tensor, nn

from natlab.engine.options import TrainingOptions
from natlab.methods.base import Method

FIRST_SCALE, SCALE_GROWTH = 1024.0, 2 ** (1 / 1000)  # of the loss, in fp16 alone


def _flatten(model: nn.Module) -> tuple[Tensor, list[nn.Parameter]]:
    """Move the trainable weights into one tensor. Odd sizes go last, to keep matrices aligned."""
    weights = sorted(
        (p for p in model.parameters() if p.requires_grad), key=lambda p: p.numel() % 8
    )
    flat = torch.cat([weight.detach().flatten() for weight in weights])
    for weight, part in zip(weights, flat.split([w.numel() for w in weights]), strict=True):
        weight.data = part.view_as(weight)
    return flat, weights


class Optimiser:
    def __init__(self, master: Method, options: TrainingOptions, dtype: torch.dtype) -> None:
        self.options = options
        self.weights, _ = _flatten(master)  # fp32; `master` follows every change to it
        self.model = copy.deepcopy(master).to(dtype)
        self.working, self.parameters = _flatten(self.model)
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
        # The kernel behind torch.optim.AdamW(fused=True), whose import alone takes over a second.
        torch._fused_adamw_(
            [self.weights], [self.gradient], [self.mean], [self.square], [], [self.steps],
            lr=rate, beta1=options.beta1, beta2=options.beta2, weight_decay=options.weight_decay,
            eps=1e-8, amsgrad=False, maximize=False, grad_scale=divisor, found_inf=overflow,
        )  # fmt: skip
        self.gradient.zero_()
        self.working.copy_(self.weights)
        self.skipped += overflow
        self.skipped_in_a_row.add_(1).mul_(overflow)
        if self.scaling:
            self.scale *= torch.where(overflow.bool(), 0.5, SCALE_GROWTH)
        return norm

    def state(self) -> dict[str, Tensor]:
        names = ("weights", "mean", "square", "steps", "skipped", "skipped_in_a_row", "scale")
        return {name: getattr(self, name) for name in names}

    def load(self, tensors: dict[str, Tensor]) -> None:
        """Take some or all of a saved state, in place: captured graphs hold these addresses."""
        state = self.state()
        for name, tensor in tensors.items():
            state[name].copy_(tensor)
        self.working.copy_(self.weights)
