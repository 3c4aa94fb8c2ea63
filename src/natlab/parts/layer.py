"""One Transformer layer, for encoders and decoders alike."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from natlab.ops.activation import activated
from natlab.ops.fused import attend_to_source
from natlab.ops.shapes import is_exporting
from natlab.parts.attention import HeadProjection, attend, attention_weights, split_heads
from natlab.parts.dense import Linear
from natlab.parts.options import ModelOptions


@dataclass
class Context:
    """What a layer attends to, besides its input."""

    bias: Tensor | None = None  # for self-attention, as `attend` takes it
    memory: tuple[Tensor, ...] = ()  # the source's keys and values, [sources, heads, source, width]
    memory_bias: Tensor | None = None  # [sources, 1, 1, source]
    recall: Callable[[Tensor], Tensor] | None = None  # self-attention with a cache, in its place
    rotate: Callable[[Tensor], Tensor] | None = None  # gives queries and keys rotary positions
    between: Callable[[Tensor], Tensor] | None = None  # changes the states from layer to layer
    positions: Tensor | None = None  # [time, dim], for positional attention
    alignments: list[Tensor] | None = None  # collects cross-attention, [sources, time, source]


class Block(nn.Module):
    """A residual branch, with its norm and output projection. Its stack applies the norm."""

    def __init__(self, shape: ModelOptions, inner: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(shape.dim)
        self.output = Linear(inner, shape.dim)

    def branch(self, states: Tensor, context: Context) -> Tensor:
        raise NotImplementedError

    def forward(self, states: Tensor, context: Context) -> Tensor:  # [batch, time, dim]
        return self.output(self.branch(states, context))


class SelfAttention(Block):
    def __init__(self, shape: ModelOptions) -> None:
        super().__init__(shape, shape.dim)
        self.input = HeadProjection(shape.dim, shape.heads, 3)

    def branch(self, states: Tensor, context: Context) -> Tensor:
        projected = self.input(states)
        if context.rotate:
            projected = context.rotate(projected)
        if context.recall:
            return context.recall(projected)
        query, key, value = split_heads(projected, 3, self.input.heads)
        return attend(query, key, value, context.bias)


class PositionalAttention(Block):
    """Queries and keys are position encodings; the values are the states (Gu et al., 2018)."""

    def __init__(self, shape: ModelOptions) -> None:
        super().__init__(shape, shape.dim)
        self.input = HeadProjection(shape.dim, shape.heads, 2)
        self.value = HeadProjection(shape.dim, shape.heads, 1)

    def branch(self, states: Tensor, context: Context) -> Tensor:
        assert context.positions is not None
        (value,) = self.value.split(states)
        query, key = (part.expand_as(value) for part in self.input.split(context.positions[None]))
        return attend(query, key, value, context.bias)


class CrossAttention(Block):
    def __init__(self, shape: ModelOptions) -> None:
        super().__init__(shape, shape.dim)
        self.input = HeadProjection(shape.dim, shape.heads, 1)
        self.memory = HeadProjection(shape.dim, shape.heads, 2)

    def branch(self, states: Tensor, context: Context) -> Tensor:
        assert context.memory_bias is not None
        key, value = context.memory
        # Neighbouring rows with one source, such as a length beam, share its keys: no copies.
        grouped = states.reshape(len(key), -1, states.shape[-1])
        if is_exporting() and context.alignments is None:
            mixed = attend_to_source(self.input(grouped), key, value, context.memory_bias)
            return mixed.reshape(states.shape)
        (query,) = self.input.split(grouped)
        if context.alignments is not None:
            context.alignments.append(attention_weights(query, key, context.memory_bias).mean(1))
        return attend(query, key, value, context.memory_bias).reshape(states.shape)


class FeedForward(Block):
    def __init__(self, shape: ModelOptions) -> None:
        super().__init__(shape, shape.ffn)
        self.input = Linear(shape.dim, shape.ffn)
        self.activation = shape.activation

    def branch(self, states: Tensor, context: Context) -> Tensor:
        linear = self.input
        return activated(states, linear.weight, linear.bias, self.activation)


class Layer(nn.ModuleDict):
    def __init__(self, shape: ModelOptions, cross: bool, positional: bool = False) -> None:
        super().__init__({"attention": SelfAttention(shape)})
        if positional:
            self["positional"] = PositionalAttention(shape)
        if cross:
            self["cross"] = CrossAttention(shape)
        self["feed_forward"] = FeedForward(shape)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                initialise(module, shape)


def initialise(linear: nn.Linear, shape: ModelOptions) -> nn.Linear:
    if shape.init == "normal":
        nn.init.normal_(linear.weight, std=0.02)
    else:
        # Queries, keys and values start smaller, which keeps early attention broad.
        stacked = linear.outputs if isinstance(linear, HeadProjection) else 0
        for matrix in linear.weight.detach().chunk(stacked or 1):
            nn.init.xavier_uniform_(matrix, gain=0.5**0.5 if stacked else 1.0)
    if linear.bias is not None:
        nn.init.zeros_(linear.bias)
    return linear
