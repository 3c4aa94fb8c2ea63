"""Launching a Triton kernel."""

from typing import Any

import torch
from torch import Tensor


def launch(kernel: Any, grid: tuple[int, ...], *arguments: object, **options: Any) -> None:
    """Kernels take no strides: inputs are copied if need be, and outputs must be contiguous."""
    packed: list[Any] = [a.contiguous() if isinstance(a, Tensor) else a for a in arguments]
    with torch.cuda.device_of(packed[0]):
        # One stage, so that no load is issued ahead of the barrier that guards it.
        # Fused multiply-adds are named, because Triton is about to change their default.
        kernel[grid](*packed, num_stages=1, enable_fp_fusion=True, **options)
