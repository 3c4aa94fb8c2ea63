"""The matrix product of a layer, with weights that a CPU can prepare once for decoding."""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """[..., in], [out, in] -> [..., out]"""
    prepared = getattr(weight, "prepared", None)
    return (
        F.linear(inputs, weight, bias)
        if prepared is None or not inputs.numel()
        else prepared(inputs)
    )


def prepare(weight: Tensor, bias: Tensor | None, int8: bool) -> None:
    """Give a fp32 CPU weight a copy that `linear` uses from now on. It must no longer change.

    The plain product lays the weight out again at each call, which for a few rows costs more than
    multiplying; and oneDNN uses the widest vectors on processors where MKL does not.
    """
    values = weight.detach()
    arguments: tuple
    if int8:
        scales = values.abs().amax(1).clamp_min(1e-12) / 127
        with warnings.catch_warnings(action="ignore"):  # PyTorch means to move these elsewhere
            rounded = torch.quantize_per_channel(values, scales, scales.long() * 0, 0, torch.qint8)
            packed = torch.ops.quantized.linear_prepack(rounded, bias)
        product, arguments = torch.ops.quantized.linear_dynamic, (packed, not _has_vnni())
    elif torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(values, 64)
        product, arguments = torch.ops.mkldnn._linear_pointwise, (packed, bias, "none", [], "")
    else:
        return
    weight.prepared = lambda inputs: product(inputs, *arguments)  # type: ignore[attr-defined]


def _has_vnni() -> bool:
    """Without it, 8-bit products overflow unless the inputs give up one bit."""
    return torch.cpu._is_vnni_supported()
