"""The matrix product of a layer, with weights that a CPU can prepare once for decoding."""

import warnings
from collections.abc import Callable
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.ops import shapes


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """[..., in], [out, in] -> [..., out]"""
    prepared = getattr(weight, "prepared", None)
    if prepared and shapes.is_dynamic(inputs) and inputs.numel():
        return prepared.product(inputs)
    return F.linear(inputs, weight, bias)


class Prepared:
    """A copy of a fp32 CPU weight, which `linear` uses if the weight has it as `prepared`. The
    weight must no longer change.

    The plain product lays the weight out again at each call, which for a few rows costs more than
    multiplying; and oneDNN uses the widest vectors on processors where MKL does not.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, int8: bool) -> None:
        self.weight, self.bias, self.int8 = weight.detach(), bias, int8

    @cached_property
    def product(self) -> Callable[[Tensor], Tensor]:
        """Made at its first use, which a compiled search may never come to."""
        weight, bias = self.weight, self.bias
        if self.int8:
            scales = weight.abs().amax(1).clamp_min(1e-12) / 127
            with warnings.catch_warnings(action="ignore"):  # PyTorch means to move these elsewhere
                rounded = torch.quantize_per_channel(
                    weight, scales, scales.long() * 0, 0, torch.qint8
                )
                packed = torch.ops.quantized.linear_prepack(rounded, bias)
            narrow = not has_vnni()
            return lambda inputs: torch.ops.quantized.linear_dynamic(inputs, packed, narrow)
        if not torch.backends.mkldnn.is_available():
            return lambda inputs: F.linear(inputs, weight, bias)
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 64)
        return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")


def has_vnni() -> bool:
    """Without it, 8-bit products overflow unless one side gives up one bit."""
    return torch.cpu._is_vnni_supported()
