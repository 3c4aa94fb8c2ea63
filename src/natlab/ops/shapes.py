"""When shapes may follow the data, and the masks that lengths imply."""

import torch
from torch import Tensor


def is_dynamic(tensor: Tensor) -> bool:
    """True where reading a value is free and padding is waste: on the CPU.

    Everywhere else code may be under graph capture, so it keeps fixed shapes and reads nothing.
    """
    return tensor.is_cpu


def longest(lengths: Tensor, bound: int) -> int:
    """A width that holds every length: the exact one where it can be read, else `bound`."""
    return int(lengths.max()) if is_dynamic(lengths) else bound


def within(lengths: Tensor, width: int) -> Tensor:  # [...] -> [..., width]
    """True at the first `lengths` positions."""
    return torch.arange(width, device=lengths.device) < lengths[..., None]


def interior(lengths: Tensor, width: int) -> Tensor:  # [...] -> [..., width]
    """True between the first and the last of `lengths` positions: not BOS, EOS or padding."""
    position = torch.arange(width, device=lengths.device)
    return (position > 0) & (position < lengths[..., None] - 1)


def precise(tensor: Tensor) -> Tensor:
    """At least float32, for sums and dynamic programmes; float64 stays as it is."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
