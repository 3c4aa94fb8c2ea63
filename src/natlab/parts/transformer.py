"""Encoder and decoder stacks. Both take embedded inputs and add the positions themselves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache as once
from functools import partial
from itertools import repeat, zip_longest
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.ops import shapes
from natlab.ops.fused import attend_to_history
from natlab.ops.residual import add_and_normalise, dropped
from natlab.ops.rotary import rotation
from natlab.ops.shapes import is_exporting
from natlab.parts.attention import as_bias
from natlab.parts.copy import stretched
from natlab.parts.embedding import Positions
from natlab.parts.history import attend_to_cache, own_history, recall
from natlab.parts.layer import Context, CrossAttention, FeedForward, Layer
from natlab.parts.noise import Noise
from natlab.parts.options import ModelOptions

type Keys = list[tuple[Tensor, ...]]  # for each layer, keys and values, [batch, heads, time, width]


class Memory(NamedTuple):
    """An encoded source."""

    states: Tensor  # [batch, source, dim]
    real: Tensor  # [batch, source] False at padding


class Stack(nn.Module):
    def __init__(
        self, shape: ModelOptions, layers: list[Layer], length: int, noise: Noise, words: bool
    ) -> None:
        """`words` says that each input is a word. A row of masks needs positions added to it, as
        rotation alone cannot tell equal values apart."""
        super().__init__()
        self.adds_positions = shape.positions != "rotary" or not words
        self.shape = shape
        self.noise = noise
        self.positions = Positions(length, shape)
        self.layers = nn.ModuleList(layers)
        self.norm = nn.LayerNorm(shape.dim) if shape.norm == "pre" else nn.Identity()

    def _placed(self, inputs: Tensor, places: Tensor | None = None) -> tuple[Tensor, Context]:
        """The first layer's input. `places` broadcasts to [rows, time]; None counts from 0."""
        context, table = Context(), self.positions.table
        if self.adds_positions:
            context.positions = (
                self.positions(inputs.shape[1])
                if places is None
                else F.embedding(places.clamp_max(len(table) - 1), table)
            )
            inputs = inputs + context.positions
        if self.shape.positions == "rotary":
            if places is None:
                places = torch.arange(inputs.shape[1], device=inputs.device)
            context.rotate = rotation(places, inputs, self.shape.heads)
        return inputs, context

    def _through(self, states: Tensor, contexts: Iterable[Context]) -> Tensor:
        """Every layer, each with its context. A residual sum goes with the norm that follows it,
        which under pre-norm is the next block's, since a GPU does the two in one kernel."""
        layers: Any = self.layers
        blocks = [
            (b, c) for layer, c in zip(layers, contexts, strict=False) for b in layer.values()
        ]
        rate = self.shape.dropout if self.training else 0.0
        dropouts = self.noise.dropouts(type(self).__name__, states, rate, 1 + len(blocks))
        pre_norm = self.shape.norm == "pre"
        norms: Iterator[Any] = iter([*(block.norm for block, _ in blocks), self.norm])
        states = dropped(states, *next(dropouts))
        normed = next(norms)(states) if pre_norm else states
        for (block, context), dropout, norm in zip(blocks, dropouts, norms, strict=False):
            states, update = states if pre_norm else normed, block(normed, context)
            states, normed = add_and_normalise(
                states, update, *dropout, norm.weight, norm.bias, norm.eps
            )
            if context.between and isinstance(block, FeedForward) and block is not blocks[-1][0]:
                states = context.between(states if pre_norm else normed)
                normed = norm(states) if pre_norm else states
        return normed


class Encoder(Stack):
    def __init__(self, shape: ModelOptions, noise: Noise) -> None:
        layers = [Layer(shape, cross=False) for _ in range(shape.encoder_layers)]
        super().__init__(shape, layers, shape.max_length, noise, words=True)

    def forward(
        self, inputs: Tensor, real: Tensor
    ) -> Memory:  # [batch, source, dim], [batch, source]
        states, context = self._placed(inputs)
        context.bias = _bias(real[:, None], states)
        return Memory(self._through(states, repeat(context)), real)


class Decoder(Stack):
    def __init__(
        self,
        shape: ModelOptions,
        noise: Noise,
        length: int,  # the most positions
        positional: bool = False,  # with positional attention
        words: bool = False,  # as in `Stack`
    ) -> None:
        layers = [Layer(shape, True, positional) for _ in range(shape.decoder_layers)]
        super().__init__(shape, layers, length, noise, words)

    def read(self, memory: Memory) -> Keys:
        """Each layer's view of the source. Reuse it across passes over one source."""
        blocks = (block for block in self.modules() if isinstance(block, CrossAttention))
        return [block.memory.split(memory.states) for block in blocks]

    def forward(
        self,
        inputs: Tensor,  # [rows, time, dim]; each source owns rows/batch neighbouring rows
        visible: Tensor | None,  # broadcasts to [rows, query, key]; None is `causal`
        memory: Memory,
        source_keys: Keys | None = None,
        alignments: list[Tensor] | None = None,  # receives each layer's cross-attention
        places: Tensor | None = None,  # broadcasts to [rows, time]; None counts from 0
        between: Callable[[Tensor], Tensor] | None = None,  # as in `Context`
    ) -> Tensor:  # [rows, time, dim]
        states, context = self._placed(inputs, places)
        context.alignments, context.between = alignments, between
        if visible is None and (shapes.is_dynamic(inputs) or is_exporting()):
            visible = causal(inputs.shape[1], inputs.device)
        if visible is not None:
            context.bias = _bias(visible, states)
        return self._run(states, context, source_keys or self.read(memory), memory.real)

    def parallel(
        self,
        inputs: Tensor,  # [rows, time, dim], as in `forward`
        real: Tensor,  # [rows, time] False at padding
        memory: Memory,
        source_keys: Keys | None = None,
    ) -> Tensor:  # [rows, time, dim]
        """One pass in which every position sees every other."""
        return self(self._with_source(inputs, real, memory), real[:, None], memory, source_keys)

    def predictions(
        self,
        inputs: Tensor,
        real: Tensor,
        memory: Memory,
        source_keys: Keys | None = None,
        truth: Tensor | None = None,  # [rows, time] ids that replace a layer's guesses, or PAD
    ) -> list[Tensor]:
        """As `parallel`, with the states of each layer that predicts words. Here the last does."""
        return [self.parallel(inputs, real, memory, source_keys)]

    def _with_source(self, inputs: Tensor, real: Tensor, memory: Memory) -> Tensor:
        if self.shape.source_inputs:
            lengths = real.sum(1).view(memory.real.shape[0], -1)
            inputs = inputs + stretched(*memory, lengths, real.shape[1]).flatten(0, 1)
        return inputs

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
        states, context = self._placed(inputs, places)
        context.alignments = alignments
        bias = _bias(visible, states)
        recalls = [partial(attend_to_cache, kv, slots, bias) for kv in cache]
        return self._run(states, context, source_keys, source_real, recalls)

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
        states, context = self._placed(inputs, step)
        context.alignments = alignments
        if is_exporting():
            now = step[None].int()
            recalls = [partial(attend_to_history, kv, now, origins) for kv in cache]
        else:
            horizon = min(horizon, cache[0][0].shape[2])
            history = once(partial(own_history, step, horizon, origins, states.dtype))

            def remembering(kv: tuple[Tensor, ...], projected: Tensor) -> Tensor:
                return recall(projected, kv[0], kv[1], step, origins, history)

            recalls = [partial(remembering, kv) for kv in cache]
        return self._run(states, context, source_keys, source_real, recalls)

    def empty_cache(self, batch: int, slots: int) -> Keys:
        size = (batch, self.shape.heads, slots, self.shape.dim // self.shape.heads)
        return [tuple(self.positions.table.new_zeros(size) for _ in "kv") for _ in self.layers]

    def _run(
        self,
        states: Tensor,
        context: Context,
        source_keys: Keys,
        source_real: Tensor,
        recalls: Sequence[Callable[[Tensor], Tensor]] = (),  # each layer's, if there is a cache
    ) -> Tensor:
        context.memory_bias = as_bias(source_real[:, None, None], states.dtype)
        own = zip_longest(source_keys, recalls)
        return self._through(states, (replace(context, memory=m, recall=r) for m, r in own))


def _bias(visible: Tensor, like: Tensor) -> Tensor:  # [batch, queries, keys], for every head
    return as_bias(visible[:, None], like.dtype)


def causal(time: int, device: torch.device) -> Tensor:  # [1, time, time]
    """Each position sees itself and earlier ones. Padding comes last, so no real token sees it."""
    return torch.ones(1, time, time, dtype=torch.bool, device=device).tril()
