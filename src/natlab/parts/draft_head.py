"""A small recurrent decoder that guesses how an AT will go on."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.ops.projection import token_log_probs
from natlab.parts.dense import Linear
from natlab.parts.layer import Context, Layer, initialise
from natlab.parts.options import ModelOptions


class DraftHead(nn.Module):
    """From a state and the token that it predicted, to the next state. It has no cache: all that
    it knows of earlier tokens is in the state. Its stack is pre-norm, whatever the AT's is."""

    ids: Tensor  # [pieces] in rising order: the token that each of its outputs stands for

    def __init__(self, shape: ModelOptions, ffn: int, pieces: int) -> None:
        super().__init__()
        self.layer = Layer(replace(shape, ffn=ffn), cross=True)
        del self.layer["attention"]
        self.layer["join"] = initialise(Linear(2 * shape.dim, shape.dim), shape)
        self.norm = nn.LayerNorm(shape.dim)
        self.output = initialise(Linear(shape.dim, pieces, bias=False), shape)
        self.register_buffer("ids", torch.arange(pieces))

    def read(self, source: Tensor) -> tuple[Tensor, ...]:  # [batch, source, dim] -> keys, values
        return self.layer.get_submodule("cross.memory").split(source)  # type: ignore[operator]

    def forward(self, states: Tensor, embedded: Tensor, context: Context) -> Tensor:
        """All are [batch, time, dim], and the positions have nothing to do with each other."""
        states = self.layer["join"](torch.cat([states, embedded], -1))
        for block in (self.layer["cross"], self.layer["feed_forward"]):
            states = states + block(block.get_submodule("norm")(states), context)
        return self.norm(states)

    def likeliest(self, states: Tensor) -> Tensor:  # [batch, 1, dim] -> [batch, 1] ids
        return F.embedding(self.output(states)[:, 0].argmax(-1), self.ids[:, None])

    def cross_entropy(
        self, states: Tensor, target: Tensor, scored: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each position's loss, and those of the `scored` whose target it can draft."""
        outputs = torch.searchsorted(self.ids, target.contiguous()).clamp_max(len(self.ids) - 1)
        scored = scored & (self.ids[outputs] == target)
        picked, _ = token_log_probs(states, self.output.weight, outputs[..., None], scored)
        return -picked[..., 0], scored
