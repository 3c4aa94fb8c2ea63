"""Encoder and decoder stacks. Both take embedded inputs and add the positions themselves."""

from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.ops.cache import write_cache
from natlab.ops.fused import attend_to_history
from natlab.ops.shapes import is_exporting
from natlab.parts.attention import as_bias
from natlab.parts.embedding import Positions
from natlab.parts.layer import Context, CrossAttention, Layer
from natlab.parts.noise import Noise
from natlab.parts.shape import ModelOptions

Keys = list[tuple[Tensor, ...]]  # for each layer, keys and values, [batch, heads, time, width]


class Memory(NamedTuple):
    """An encoded source."""

    states: Tensor  # [batch, source, dim]
    real: Tensor  # [batch, source] False at padding


class Stack(nn.Module):
    def __init__(self, shape: ModelOptions, layers: list[Layer], length: int, noise: Noise) -> None:
        super().__init__()
        self.shape = shape
        self.noise = noise
        self.positions = Positions(length, shape)
        self.layers = nn.ModuleList(layers)
        self.norm = nn.LayerNorm(shape.dim) if shape.norm == "pre" else nn.Identity()
        self.dropouts = 1 + sum(map(len, layers))

    def _enter(self, states: Tensor, visible: Tensor) -> tuple[Tensor, Context]:
        rate = self.shape.dropout if self.training else 0.0
        masks = self.noise.dropout_masks(type(self).__name__, states, rate, self.dropouts)
        mask = next(masks)
        context = Context(as_bias(visible[:, None], states.dtype), masks)
        return states if mask is None else states * mask, context


class Encoder(Stack):
    def __init__(self, shape: ModelOptions, noise: Noise) -> None:
        layers = [Layer(shape, cross=False) for _ in range(shape.encoder_layers)]
        super().__init__(shape, layers, shape.max_length, noise)

    def forward(
        self, inputs: Tensor, real: Tensor
    ) -> Memory:  # [batch, source, dim], [batch, source]
        states, context = self._enter(inputs + self.positions(inputs.shape[1]), real[:, None])
        for layer in self.layers:
            states = layer(states, context)
        return Memory(self.norm(states), real)


class Decoder(Stack):
    def __init__(
        self, shape: ModelOptions, noise: Noise, length: int, positional: bool = False
    ) -> None:
        layers = [Layer(shape, True, positional) for _ in range(shape.decoder_layers)]
        super().__init__(shape, layers, length, noise)

    def read(self, memory: Memory) -> Keys:
        """Each layer's view of the source. Reuse it across passes over one source."""
        blocks = (block for block in self.modules() if isinstance(block, CrossAttention))
        return [block.memory.split(memory.states) for block in blocks]

    def forward(
        self,
        inputs: Tensor,  # [rows, time, dim]; each source owns rows/batch neighbouring rows
        visible: Tensor,  # broadcasts to [rows, time, time]: may this query see that key?
        memory: Memory,
        source_keys: Keys | None = None,
        alignments: list[Tensor] | None = None,  # receives each layer's cross-attention
    ) -> Tensor:  # [rows, time, dim]
        positions = self.positions(inputs.shape[1])
        states, context = self._enter(inputs + positions, visible)
        context.positions, context.alignments = positions, alignments
        return self._run(states, context, source_keys or self.read(memory), memory.real)

    def step(
        self,
        inputs: Tensor,  # [batch, new, dim]
        places: Tensor,  # broadcasts to [batch, new]: positions in the sentence
        slots: Tensor,  # [new] or [batch, new], consecutive: where the cache takes the new keys
        visible: Tensor,  # broadcasts to [batch, new, seen]; later slots are not read
        cache: Keys,  # written in place
        source_keys: Keys,
        source_real: Tensor,  # [batch, source]
        alignments: list[Tensor] | None = None,
    ) -> Tensor:  # [batch, new, dim]
        """Decode a few more tokens against the cached keys of earlier ones."""

        def remember(stored: tuple[Tensor, ...], *new: Tensor) -> tuple[Tensor, ...]:
            filled = (write_cache(*pair, slots) for pair in zip(stored, new, strict=True))
            return tuple(part[:, :, : visible.shape[-1]] for part in filled)

        states, context = self._enter(self._placed(inputs, places), visible)
        context.alignments = alignments
        hooks = [{"remember": partial(remember, stored)} for stored in cache]
        return self._run(states, context, source_keys, source_real, hooks)

    def extend(
        self,
        inputs: Tensor,  # [batch, beam, dim] the last token of each hypothesis
        step: Tensor,  # scalar: their position
        horizon: int,  # more than that
        origins: Tensor | None,  # [batch, beam, steps] as in `search/beam.py`; None for no beam
        cache: Keys,  # of batch * beam rows; written in place
        source_keys: Keys,
        source_real: Tensor,  # [batch, source]
        alignments: list[Tensor] | None = None,
    ) -> Tensor:  # [batch, beam, dim]
        """Decode one more token of each hypothesis, without reordering the cache."""
        if is_exporting():
            now, context = step[None].int(), Context(inputs, repeat(None), alignments=alignments)
            hooks = [{"recall": partial(attend_to_history, kv, now, origins)} for kv in cache]
            return self._run(self._placed(inputs, step), context, source_keys, source_real, hooks)
        # A sentence's hypotheses share one cache here: at step t, beam k writes slot t * beam + k,
        # and a mask says which slots are its own history.
        (batch, beam, _), (_, heads, steps, width) = inputs.shape, cache[0][0].shape
        place, row = (torch.arange(n, device=step.device) for n in (min(horizon, steps), beam))
        visible, slots = (place <= step)[None, None], step[None]
        if origins is not None:
            writers = origins[..., :horizon].where(place < step, row[:, None])
            visible = ((writers[..., None] == row) & visible[..., None]).flatten(2)
            cache = [tuple(part.view(batch, heads, -1, width) for part in kv) for kv in cache]
            slots = step * beam + row
        return self.step(inputs, step, slots, visible, cache, source_keys, source_real, alignments)

    def _placed(self, inputs: Tensor, places: Tensor) -> Tensor:
        table = self.positions.table
        return inputs + F.embedding(places.clamp_max(len(table) - 1), table)

    def empty_cache(self, batch: int, slots: int) -> Keys:
        size = (batch, self.shape.heads, slots, self.shape.dim // self.shape.heads)
        return [tuple(self.positions.table.new_zeros(size) for _ in "kv") for _ in self.layers]

    def _run(
        self,
        states: Tensor,
        context: Context,
        source_keys: Keys,
        source_real: Tensor,
        hooks: list[dict[str, Any]] | None = None,  # each layer's part of the context
    ) -> Tensor:
        context.memory_bias = as_bias(source_real[:, None, None], states.dtype)
        for index, layer in enumerate(self.layers):
            own = replace(context, memory=source_keys[index], **hooks[index] if hooks else {})
            states = layer(states, own)
        return self.norm(states)


def causal(time: int, device: torch.device) -> Tensor:  # [1, time, time]
    """Each position sees itself and earlier ones. Padding comes last, so no real token sees it."""
    return torch.ones(1, time, time, dtype=torch.bool, device=device).tril()
