"""Multi-head attention."""

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.ops import shapes
from natlab.ops.shapes import is_exporting
from natlab.parts.dense import Linear

ALIGNMENT = 16  # a GPU's attention copies a bias whose rows are not multiples of this apart


def as_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """0 where a key may be seen, else minus infinity. Made once and shared by all layers."""
    if shapes.is_dynamic(visible) or is_exporting():
        return visible.new_zeros((), dtype=dtype).where(visible, -torch.inf)
    *rows, keys = visible.shape
    wider = visible.new_zeros(*rows, keys + -keys % ALIGNMENT, dtype=dtype)
    return torch.log(visible, out=wider[..., :keys])


def attention_weights(query: Tensor, key: Tensor, bias: Tensor) -> Tensor:
    """[batch, heads, queries, keys]"""
    scores = torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)
    if scores.is_cpu and scores.dtype == torch.bfloat16 and scores.shape[-1] < 32:
        # A row this short does not fill one vector, so let the vectors run across rows.
        return scores.movedim(-1, 0).contiguous().softmax(0).movedim(0, -1).contiguous()
    return scores.softmax(-1)


def attend(
    query: Tensor,  # [batch, heads, queries, width]
    key: Tensor,  # [batch, heads, keys, width]
    value: Tensor,  # [batch, heads, keys, width]
    bias: Tensor | None,  # broadcasts to [batch, heads, queries, keys]; None hides later keys
) -> Tensor:  # [batch, queries, dim]
    on_cpu = query.is_cpu and not is_exporting()
    if bias is None:  # which lets a GPU take flash attention
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
    elif on_cpu and (query.requires_grad or query.dtype == torch.bfloat16 or key.shape[2] < 128):
        # The CPU's fused kernel wins only on long inputs in fp32, and in bf16 is ten times slower.
        mixed = attention_weights(query, key, bias) @ value
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, bias)
    return mixed.transpose(1, 2).flatten(2)


def split_heads(projected: Tensor, count: int, heads: int) -> tuple[Tensor, ...]:
    """[batch, time, count * dim] -> `count` of [batch, heads, time, width]"""
    if is_exporting():  # the same in fewer nodes, each of which costs a step time
        every = projected.unflatten(-1, (count * heads, -1)).transpose(1, 2)
        return every.chunk(count, 1) if count > 1 else (every,)
    if shapes.is_dynamic(projected):
        # A CPU's products would each copy their strided inputs; one copy here serves them all.
        every = projected.unflatten(-1, (count, heads, -1)).permute(2, 0, 3, 1, 4)
        return every.contiguous().unbind()
    # Cut before they are turned, so that their gradients are joined in the projection's layout.
    pieces = projected.chunk(count, -1) if count > 1 else (projected,)
    return tuple(piece.unflatten(-1, (heads, -1)).transpose(1, 2) for piece in pieces)


class HeadProjection(Linear):
    """Queries, keys or values, or several of them in one matrix product."""

    def __init__(self, dim: int, heads: int, outputs: int) -> None:
        super().__init__(dim, outputs * dim)
        self.heads, self.outputs = heads, outputs

    def split(self, states: Tensor) -> tuple[Tensor, ...]:
        return split_heads(self(states), self.outputs, self.heads)
