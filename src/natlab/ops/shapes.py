"""When shapes may follow the data, and the masks that lengths imply."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import cast

import torch
from torch import Tensor

_fixed = ContextVar("fixed", default=False)


def is_exporting() -> bool:
    """True while a search is being compiled for a CPU. Sizes are then symbols, which no branch or
    loop may depend on, and values are unknown."""
    return torch.compiler.is_exporting()


def is_dynamic(tensor: Tensor) -> bool:
    """True where reading a value is free and padding is waste: in plain PyTorch on the CPU.

    Everywhere else code may be captured or compiled, so it reads nothing.
    """
    return tensor.is_cpu and not is_exporting() and not _fixed.get()


@contextmanager
def fixed_shapes() -> Iterator[None]:
    """Keep the shapes that a GPU would, also on a CPU."""
    before = _fixed.set(True)
    try:
        yield
    finally:
        _fixed.reset(before)


def longest(lengths: Tensor, bound: int) -> int:
    """A width that holds every length: the exact one on a CPU, else `bound`."""
    if is_exporting():
        width = cast(int, lengths.max().item())
        torch._check(width >= 2)  # as the exporter takes every size to be; the graph serves 1 too
        torch._check(width <= bound)
        return width
    return int(lengths.max()) if is_dynamic(lengths) else bound


def rounds(counts: Tensor, bound: int) -> int:
    """Enough turns of a loop for every count: exact where it can be read, else `bound`."""
    return int(counts.max()) if is_dynamic(counts) else bound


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
