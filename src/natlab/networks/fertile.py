"""A decoder that reads each source word as many times as it has words in the translation."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from natlab.data.vocabulary import MASK, PAD
from natlab.errors import not_negative
from natlab.networks.base import Network, NoOptions
from natlab.ops.shapes import interior, precise
from natlab.parts.layer import initialise
from natlab.parts.length import SHORTEST, length_limit
from natlab.parts.masks import all_masks
from natlab.parts.options import ModelOptions
from natlab.parts.transformer import Decoder, Memory

FERTILITIES = 50  # from 0 on
MOST_CANDIDATES = 128
DRAW_BITS = 24


@dataclass(frozen=True, kw_only=True)
class FertileOptions(NoOptions):
    positional_attention: bool = True
    fertility_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        not_negative(self, "fertility_weight")


def fertile(source: Tensor) -> Tensor:  # [batch, source]
    """True at the words. In an empty source, EOS stands in for them."""
    return interior((source != PAD).sum(1).clamp_min(SHORTEST), source.shape[1])


class Fertile(Network):
    # [source, candidate], for sampling. They are fixed, so a translation depends on no other.
    draws: Tensor

    def __init__(self, shape: ModelOptions, options: Any, vocabulary_size: int) -> None:
        super().__init__(shape, options, vocabulary_size)
        self.fertility = initialise(nn.Linear(shape.dim, FERTILITIES), shape)
        with torch.no_grad():  # most words have one word in the translation
            self.fertility.bias.sub_(2 * (torch.arange(FERTILITIES) - 1).abs().clamp_max(8))
        # From a source word's embedding to a state that predicts its translation. Only training
        # uses it, to align.
        self.lexical = initialise(nn.Linear(shape.dim, shape.dim), shape)
        size, generator = (shape.max_length, MOST_CANDIDATES), torch.Generator().manual_seed(0)
        draws = torch.randint(1 << DRAW_BITS, size, generator=generator, dtype=torch.int32)
        self.register_buffer("draws", draws, persistent=False)

    def build_decoder(self) -> Decoder:
        length = length_limit(self.shape.max_length)
        return Decoder(self.shape, self.noise, length, self.options.positional_attention)

    def fertilities(self, memory: Memory) -> Tensor:  # [batch, source, fertility] log-probabilities
        logits = precise(self.fertility(memory.states))
        if not self.shape.source_bos:  # the memory then lacks the first position, which is unused
            logits = torch.cat([logits[:, :1], logits], 1)
        return logits.log_softmax(-1)

    def copied(
        self,
        source: Tensor,  # [batch, source]
        ends: Tensor,  # [batch, K, source] the running sum of the fertilities
        lengths: Tensor,  # [batch, K] with BOS and EOS
        width: int,
    ) -> Tensor:  # [batch * K, width, dim] the decoder's input
        position = torch.arange(width, device=source.device)[:, None]
        places = (ends[:, :, None] < position).sum(-1).flatten(1)
        words = source.gather(1, places.minimum(fertile(source).sum(1, keepdim=True)))
        frame = all_masks(lengths, width)
        tokens = words.view(frame.shape).where(frame == MASK, frame)
        return self.embedding.source(tokens).flatten(0, 1)
