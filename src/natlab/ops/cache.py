"""Writing to a decoder's cache of keys or values."""

import torch
from torch import Tensor

from natlab.ops.shapes import is_exporting


def write_cache(
    cache: Tensor,  # [batch, heads, slots, width], changed in place
    new: Tensor,  # [batch, heads, new, width]
    slots: Tensor,  # [new] or [batch, new], consecutive
) -> Tensor:  # the cache
    if is_exporting():  # ONNX's other scatters would copy the whole cache
        first = slots[..., 0].expand(len(cache))
        written = torch.onnx.ops.symbolic(
            "TensorScatter", (cache, new, first), dtype=cache.dtype, shape=cache.shape
        )
        return cache.copy_(written)
    if slots.dim() == 1:
        return cache.index_copy_(2, slots, new)
    return cache.scatter_(2, slots[:, None, :, None].expand_as(new), new)
