"""How a few of PyTorch's operators are written in ONNX, where the exporter has no way or a slow
one. Each function runs once, to add its nodes to the graph."""

from typing import Any

import torch
from onnxscript import ir
from onnxscript.onnx_opset import opset24

op: Any = opset24
aten = torch.ops.aten
type Value = Any  # a tensor in the graph
BOOL, INT32 = ir.DataType.BOOL, ir.DataType.INT32


def linear(input: Value, weight: Value, bias: Value = None) -> Value:
    """Always in this form, which is the one that `weights.py` turns into int8."""
    product = op.MatMul(input, op.Transpose(weight, perm=[1, 0]))
    return product if bias is None else op.Add(product, bias)


def attention(query: Value, key: Value, value: Value, attn_mask: Value) -> Value:
    """ONNX Runtime's fused attention is slower than these steps, at any size that we use."""
    scale = op.Constant(value_float=query.shape[-1] ** -0.5)
    scores = op.Mul(op.MatMul(query, op.Transpose(key, perm=[0, 1, 3, 2])), scale)
    return op.MatMul(op.Softmax(op.Add(scores, attn_mask)), value)


def stable_sort(
    self: Value, stable: bool = True, dim: int = -1, descending: bool = False
) -> tuple[Value, Value]:
    """Of equal values, TopK puts the earlier first."""
    axis = dim % len(self.shape)
    keys = op.Cast(self, to=INT32) if self.dtype == BOOL else self
    size = op.Shape(self, start=axis, end=axis + 1)
    values, order = op.TopK(keys, size, axis=axis, largest=int(descending))
    return op.CastLike(values, self), order


def floor_divide(self: Value, other: Value) -> Value:
    other = op.CastLike(other, self)
    if self.dtype.is_floating_point():
        return op.Floor(op.Div(self, other))
    return op.Div(op.Sub(self, op.Mod(self, other)), other)


def log_add(self: Value, other: Value) -> Value:
    """The exporter's takes the exponentials as they are, and those vanish below -100."""
    larger = op.Max(self, other)
    gap = op.Sub(op.Min(self, other), op.Max(larger, -1e30))  # no NaN where both are impossible
    return op.Add(larger, op.Softplus(gap))


def log_sum(self: Value, dim: list[int], keepdim: bool = False) -> Value:
    """ONNX Runtime's loses very small terms if the first is minus infinity."""
    shift = op.Max(op.ReduceMax(self, dim), -1e30)
    total = op.Add(op.Log(op.ReduceSum(op.Exp(op.Sub(self, shift)), dim)), shift)
    return total if keepdim else op.Squeeze(total, dim)


def running_log_sum(self: Value, dim: int) -> Value:
    """The exporter's shifts a whole row by its maximum, under which its first sums vanish."""
    axis = dim % len(self.shape)
    size = op.Squeeze(op.Shape(self, start=axis, end=axis + 1))
    order = [other for other in range(len(self.shape)) if other != axis] + [axis]
    place = op.Range(0, size, 1)
    later = op.Where(op.Greater(place, op.Unsqueeze(place, [1])), -torch.inf, 0.0)
    terms = op.Add(op.Unsqueeze(op.Max(op.Transpose(self, perm=order), -1e30), [-2]), later)
    largest, share = (op.ReduceMax(t, [-1], keepdims=0) for t in (terms, op.LogSoftmax(terms)))
    sums = op.Where(op.Greater(largest, -1e29), op.Sub(largest, share), -torch.inf)
    return op.Transpose(sums, perm=sorted(range(len(order)), key=order.__getitem__))


OPERATORS: dict[Any, Any] = {
    aten.floor_divide.default: floor_divide,
    aten.logaddexp.default: log_add,
    aten.logsumexp.default: log_sum,
    aten.logcumsumexp.default: running_log_sum,
    aten.linear.default: linear,
    aten.scaled_dot_product_attention.default: attention,
    aten.sort.stable: stable_sort,
}
