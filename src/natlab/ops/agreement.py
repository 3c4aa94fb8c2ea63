"""Whether a fast route gave what the plain one gives, but for rounding."""

from collections.abc import Collection, Sequence
from math import inf

import torch
from torch import Tensor
from torch.linalg import vector_norm


class Mismatch(Exception):
    pass


def tolerance_of(dtypes: Collection[torch.dtype]) -> float:
    """Well above what another order of summing changes, in the coarsest of these precisions."""
    return 3e-2 if torch.bfloat16 in dtypes else 1e-2 if torch.float16 in dtypes else 1e-4


def agree(pairs: Sequence[tuple[Tensor, Tensor]], tolerance: float, complaint: str) -> bool:
    """Raises `Mismatch` unless each first tensor is close to its second. False where nothing can
    be told: after an overflow, neither side's values mean anything."""
    try:
        for actual, expected in pairs:
            _require_close(actual, expected, tolerance, complaint)
    except Mismatch:
        if any((expected.isnan() | expected.isposinf()).any() for _, expected in pairs):
            return False
        raise
    return True


def _require_close(actual: Tensor, expected: Tensor, tolerance: float, complaint: str) -> None:
    """Whole numbers and infinities must be equal. The error in the rest is measured against the
    whole tensor, in its largest element and in its length: a sum near zero has no exact digit."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise Mismatch(f"{complaint} in shape or type")
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    if same.all():
        return
    finite = actual.isfinite() & expected.isfinite()
    if not expected.is_floating_point() or not (same | finite).all():
        raise Mismatch(f"{complaint} at {int((~same).sum()):,} of {same.numel():,} places")
    actual, expected = (tensor.where(finite, 0).float() for tensor in (actual, expected))
    unit = expected.abs().max().clamp_min(1e-30)  # so that no square overflows
    error, expected = (actual - expected) / unit, expected / unit
    worst = max(float(vector_norm(error, p) / vector_norm(expected, p)) for p in (2, inf))
    if not worst <= tolerance:
        raise Mismatch(f"{complaint} by {worst:.2g} of its size")


def reason_for(error: BaseException) -> str:
    """One line, for a message and a journal."""
    if isinstance(error, Mismatch):
        return str(error)
    first, *_ = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {first[:200].rstrip('.')}"
