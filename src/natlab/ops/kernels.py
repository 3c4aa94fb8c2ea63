"""When Triton kernels stand in for PyTorch loops, and how they are launched.

Modules of kernels import Triton, so they are themselves imported only after `usable` says yes.
"""

import warnings
from functools import cache
from typing import Any

import torch
from torch import Tensor


def usable(*tensors: Tensor) -> bool:
    """True for float32 tensors on a GPU where Triton works."""
    return all(t.is_cuda and t.dtype == torch.float32 and _works(t.device) for t in tensors)


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Tensor | int, **options: Any) -> None:
    """Kernels take no strides: inputs are copied if need be, and outputs must be contiguous."""
    packed = [a.contiguous() if isinstance(a, Tensor) else a for a in arguments]
    with torch.cuda.device_of(packed[0]):
        # One stage, so that no load is issued ahead of the barrier that guards it.
        kernel[grid](*packed, num_stages=1, **options)


@cache
def _works(device: torch.device) -> bool:
    """Try a kernel: it takes Triton, a C compiler, Python's headers and a recent enough card."""
    zero = torch.zeros(1, dtype=torch.int64, device=device)
    try:
        from natlab.ops import ctc_kernels

        ctc_kernels.backtrack(zero[None, None], zero)
    except Exception as error:
        warnings.warn(f"Triton cannot run, so DAT and CTC use PyTorch: {error}", stacklevel=1)
        return False
    return True
