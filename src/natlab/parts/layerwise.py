"""DSLP (Huang et al., 2022): every decoder layer predicts the words, and the next reads them."""

import torch
from torch import Tensor, nn

from natlab.data.vocabulary import PAD
from natlab.ops.shapes import interior
from natlab.parts.dense import Linear
from natlab.parts.embedding import Embedding
from natlab.parts.layer import initialise
from natlab.parts.noise import Noise
from natlab.parts.options import ModelOptions
from natlab.parts.transformer import Decoder, Keys, Memory


class LayerwiseDecoder(Decoder):
    def __init__(
        self,
        shape: ModelOptions,
        noise: Noise,
        length: int,
        embedding: Embedding,
        first: int,  # the lowest id that a layer may predict
    ) -> None:
        super().__init__(shape, noise, length)
        self.first = first
        self.borrowed = (embedding,)  # in a tuple, so that its weights are saved only once
        self.mixers = nn.ModuleList()
        for _ in range(shape.decoder_layers - 1):
            mixer = initialise(Linear(2 * shape.dim, shape.dim, bias=False), shape)
            nn.init.eye_(mixer.weight[:, : shape.dim])  # the states first pass through unchanged
            self.mixers.append(mixer)

    def parallel(
        self, inputs: Tensor, real: Tensor, memory: Memory, source_keys: Keys | None = None
    ) -> Tensor:
        return self.predictions(inputs, real, memory, source_keys)[-1]

    def predictions(
        self,
        inputs: Tensor,
        real: Tensor,
        memory: Memory,
        source_keys: Keys | None = None,
        truth: Tensor | None = None,
    ) -> list[Tensor]:
        (embedding,) = self.borrowed
        guessed = interior(real.sum(1), real.shape[1])
        if truth is not None:
            guessed = guessed & (truth == PAD)
        found: list[Tensor] = []

        def between(states: Tensor) -> Tensor:
            mixer = self.mixers[len(found)]
            found.append(self.norm(states))
            _, best = embedding.likeliest(found[-1], guessed, 1, None, False, self.first)
            tokens = best[..., 0].where(guessed, PAD if truth is None else truth)
            return mixer(torch.cat([states, embedding(tokens)], -1))

        inputs = self._with_source(inputs, real, memory)
        last = self(inputs, real[:, None], memory, source_keys, between=between)
        return [*found, last]
