"""An AT, with a head that drafts its next few tokens from its last state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from natlab.errors import between
from natlab.networks.base import NoOptions
from natlab.networks.causal import Causal
from natlab.parts.attention import as_bias
from natlab.parts.draft_head import DraftHead
from natlab.parts.layer import Context
from natlab.parts.options import ModelOptions


@dataclass(frozen=True, kw_only=True)
class HeadOptions(NoOptions):
    joint: bool = False  # whether the AT is trained too
    depth: int = 3  # tokens drafted from each position in training
    ffn: int = 512
    pieces: int = 2048  # it drafts only so many, the commonest in its training targets

    def __post_init__(self) -> None:
        super().__post_init__()
        between(self, depth=(1, 256), ffn=(1, 262_144), pieces=(16, 10**6))


class Headed(Causal):
    def __init__(self, shape: ModelOptions, options: Any, vocabulary_size: int) -> None:
        super().__init__(shape, options, vocabulary_size)
        self.requires_grad_(options.joint)
        self.head = DraftHead(shape, options.ffn, min(options.pieces, vocabulary_size))

    def survey(self, counts: Callable[[], np.ndarray]) -> None:
        commonest = np.argsort(-counts(), kind="stable")[: len(self.head.ids)]
        self.head.ids.copy_(torch.from_numpy(np.sort(commonest)))

    def train(self, mode: bool = True) -> Self:
        """A frozen AT has no dropout, so the head learns from the states that a search gives it."""
        super().train(mode)
        for part in () if self.options.joint else (self.embedding, self.encoder, self.decoder):
            part.eval()
        return self

    def head_context(self, keys: tuple[Tensor, ...], real: Tensor) -> Context:
        """Of the keys that the head has read from a source, and its mask, [batch, source]."""
        return Context(memory=keys, memory_bias=as_bias(real[:, None, None], keys[0].dtype))
