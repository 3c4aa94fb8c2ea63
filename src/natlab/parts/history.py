"""Self-attention to the cached keys of earlier tokens.

A sentence's hypotheses share one cache: at step t, row k of the beam writes slot t * beam + k.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from natlab.ops import kernels
from natlab.ops.cache import write_cache
from natlab.parts.attention import as_bias, attend, split_heads


def attend_to_cache(
    cache: tuple[Tensor, ...],  # keys and values, [batch, heads, slots, width]; written in place
    slots: Tensor,  # [new] or [batch, new], consecutive: where it takes the new keys
    bias: Tensor,  # broadcasts to [batch, heads, new, seen]; later slots are not read
    projected: Tensor,  # [batch, new, 3 * dim] queries, keys and values
) -> Tensor:  # [batch, new, dim]
    query, *new = split_heads(projected, 3, cache[0].shape[1])
    key, value = (write_cache(*pair, slots) for pair in zip(cache, new, strict=True))
    return attend(query, key[:, :, : bias.shape[-1]], value[:, :, : bias.shape[-1]], bias)


def own_history(
    step: Tensor,  # scalar
    horizon: int,  # more than that, and at most the cache's steps
    origins: Tensor | None,  # [batch, beam, steps] as in `search/beam.py`; None for no beam
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """The slots that a step writes, and a bias that shows each hypothesis its own past alone."""
    place = torch.arange(horizon, device=step.device)
    visible, slots = (place <= step)[None, None], step[None]
    if origins is not None:
        row = torch.arange(origins.shape[1], device=step.device)
        writers = origins[..., :horizon].where(place < step, row[:, None])
        visible = ((writers[..., None] == row) & visible[..., None]).flatten(2)
        slots = step * len(row) + row
    return slots, as_bias(visible[:, None], dtype)


@kernels.replaced_by("history_kernels.recall", kernels.FLOATS)
def recall(
    projected: Tensor,  # [batch, beam, 3 * dim] of the last token of each hypothesis
    keys: Tensor,  # [batch * beam, heads, steps, width]; written in place
    values: Tensor,  # likewise
    step: Tensor,
    origins: Tensor | None,
    history: Callable[[], tuple[Tensor, Tensor]],  # `own_history` of those two, for every layer
) -> Tensor:  # [batch, beam, dim]
    if origins is not None:
        shape = (len(projected), keys.shape[1], -1, keys.shape[3])
        keys, values = keys.view(shape), values.view(shape)
    return attend_to_cache((keys, values), *history(), projected)
