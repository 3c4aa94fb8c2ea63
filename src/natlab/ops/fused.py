"""ONNX Runtime's own attention operators, which a compiled search uses in place of `attend`.

A step of a small model is bound by its number of nodes, and each of these stands for ten. They
compute nothing in PyTorch, so only an export may call them.
"""

import torch
from torch import Tensor


def _operator(name: str, inputs: list, like: list[Tensor], **attributes: int) -> list[Tensor]:
    outputs = torch.onnx.ops.symbolic_multi_out(
        f"com.microsoft::{name}",
        inputs,
        dict(attributes),
        dtypes=[tensor.dtype for tensor in like],
        shapes=[tensor.shape for tensor in like],
        version=1,
    )
    return list(outputs)


def attend_to_source(
    query: Tensor,  # [batch, queries, dim]
    key: Tensor,  # [batch, heads, source, width]
    value: Tensor,  # likewise
    bias: Tensor,  # [batch, 1, 1, source]
) -> Tensor:  # [batch, queries, dim]
    inputs = [query, key, value, None, None, bias.expand(-1, -1, query.shape[1], -1)]
    return _operator("MultiHeadAttention", inputs, [query], num_heads=key.shape[1])[0]


def attend_to_history(
    cache: tuple[Tensor, ...],  # keys and values, [batch * beam, heads, steps, width]
    step: Tensor,  # [1] int32
    origins: Tensor | None,  # [batch, beam, steps] int32; None for one hypothesis
    projected: Tensor,  # [batch, beam, 3 * dim] this step's queries, keys and values
) -> Tensor:  # [batch, beam, dim]
    """Write the new keys and values to the cache, and read it where it lies."""
    rows, heads, _, width = cache[0].shape
    shape = (*projected.shape[:2], heads * width)
    if origins is None and width % 8 == 0:  # the quicker of the two, where it applies
        inputs = [projected, None, None, *cache, step.expand(rows), step + 1]
        mixed, *written = _operator(
            "GroupQueryAttention",
            inputs,
            [projected.new_empty(shape), *cache],
            num_heads=heads,
            kv_num_heads=heads,
        )
    else:
        beams = [] if origins is None else [torch.full_like(step, origins.shape[1]), origins]
        query, key, value = projected.view(rows, 1, -1).chunk(3, -1)
        inputs = [query, key, value, None, None, *cache, step, *beams]
        mixed, *written = _operator(
            "DecoderMaskedMultiHeadAttention",
            inputs,
            [query, *cache],
            num_heads=heads,
            past_present_share_buffer=1,
        )
        mixed = mixed.view(shape)
    for old, new in zip(cache, written, strict=True):
        old.copy_(new)
    return mixed
