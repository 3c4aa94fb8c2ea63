"""CMLMC's network, whose decoder makes neighbouring masks easier to tell apart."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from natlab.networks.parallel import Parallel
from natlab.parts.attention import as_bias
from natlab.parts.layer import Context, SelfAttention, initialise
from natlab.parts.length import length_limit
from natlab.parts.noise import Noise
from natlab.parts.options import ModelOptions
from natlab.parts.transformer import Decoder, causal


class CausalAttention(SelfAttention):
    def __init__(self, shape: ModelOptions) -> None:
        super().__init__(shape)
        initialise(self.input, shape)
        initialise(self.output, shape)

    def branch(self, states: Tensor, context: Context) -> Tensor:
        bias = as_bias(causal(states.shape[1], states.device)[:, None], states.dtype)
        return super().branch(states, replace(context, bias=bias))


class OrderedDecoder(Decoder):
    """It maps each input and its position together, and each layer also attends to the left."""

    def __init__(self, shape: ModelOptions, noise: Noise, length: int) -> None:
        super().__init__(shape, noise, length)
        layers: Any = self.layers
        for layer in layers:  # whose blocks run in the order in which they were added
            later = {name: layer.pop(name) for name in list(layer)[1:]}
            layer.update({"causal": CausalAttention(shape), **later})
        self.joiner = nn.Linear(2 * shape.dim, shape.dim, bias=False)
        self.joiner.weight.detach().copy_(torch.eye(shape.dim).repeat(1, 2))  # the usual sum

    def _placed(self, inputs: Tensor, places: Tensor | None = None) -> tuple[Tensor, Context]:
        _, context = super()._placed(inputs, places)
        assert context.positions is not None
        return self.joiner(torch.cat([inputs, context.positions.expand_as(inputs)], -1)), context


class Ordered(Parallel):
    def build_decoder(self) -> Decoder:
        return OrderedDecoder(self.shape, self.noise, length_limit(self.shape.max_length))
