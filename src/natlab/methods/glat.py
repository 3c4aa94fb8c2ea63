"""The glancing Transformer (Qian et al., 2021): reveal more where the model errs more."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.methods.base import Batch
from natlab.methods.nat import Nat, NatOptions
from natlab.ops.select import lowest
from natlab.ops.shapes import interior
from natlab.parts.glancing import Glancing
from natlab.parts.transformer import Memory


@dataclass(frozen=True, kw_only=True)
class GlatOptions(NatOptions, Glancing):
    length_weight: float = 0.05
    glance_end: float = 0.3
    glance_until: float = 1.0

    def __post_init__(self) -> None:
        NatOptions.__post_init__(self)
        Glancing.__post_init__(self)


class Glat(Nat):
    Options = GlatOptions
    recipe = {"model": {"activation": "gelu"}, "training": {"beta2": 0.999, "clip": 5.0}}

    @torch.no_grad()
    def hints(self, batch: Batch, inputs: Tensor, memory: Memory) -> Tensor:  # [batch, time] bool
        words = interior(batch.lengths, batch.target.shape[1])
        hidden = self.decoder(inputs, (batch.target != PAD)[:, None], memory)
        errors = ((self.embedding.best(hidden, words)[1] != batch.target) & words).sum(1)
        count = (errors * self.options.ratio(batch.progress)).long()
        return lowest(self.noise.uniform("glance", words.shape), words, count)

    def training_inputs(self, batch: Batch, memory: Memory) -> tuple[Tensor, Tensor]:
        inputs, words = super().training_inputs(batch, memory)
        hints = self.hints(batch, inputs, memory)
        return self.embedding(batch.target).where(hints[..., None], inputs), words & ~hints
