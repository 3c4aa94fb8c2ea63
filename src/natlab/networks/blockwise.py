"""A decoder whose tokens see their own block and all earlier ones."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.errors import between
from natlab.networks.base import NoOptions
from natlab.networks.causal import Cached
from natlab.parts.transformer import Memory


@dataclass(frozen=True, kw_only=True)
class BlockOptions(NoOptions):
    block: int = 4  # tokens; 1 is left to right, and one that holds the sentence is a masked model

    def __post_init__(self) -> None:
        super().__post_init__()
        between(self, block=(1, 4096))


class Blockwise(Cached):
    """It reads no BOS, and the last block is filled up with EOS."""

    def denoised(self, memory: Memory, noised: Tensor, clean: Tensor) -> Tensor:
        """Every noised block after the clean ones before it, in one pass over both copies.

        [batch, time], [batch, time] -> [batch, time, dim]"""
        # The copies alternate, so that padding moves no token and so changes no dropout.
        tokens = torch.stack([noised, clean], -1).flatten(1)
        index = torch.arange(tokens.shape[1], device=tokens.device)
        places, is_clean = index // 2, index % 2 == 1
        blocks = places // self.options.block
        own = (blocks == blocks[:, None]) & (is_clean == is_clean[:, None])
        visible = own | (blocks < blocks[:, None]) & is_clean
        return self.decoder(self.embedding(tokens), visible[None], memory, places=places)[:, ::2]
