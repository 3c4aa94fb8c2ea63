"""Predicting the masked tokens of each block, from the rest of it and the true blocks before."""

import torch.nn.functional as F

from natlab.data.vocabulary import EOS, MASK, PAD
from natlab.networks.blockwise import Blockwise
from natlab.objectives.base import Batch, Objective, Terms
from natlab.ops.select import lowest


class FillBlocks(Objective[Blockwise]):
    """From one token of a block to all are masked, each count as often as any other."""

    def __call__(self, network: Blockwise, batch: Batch) -> Terms:
        size, target = network.options.block, batch.target[:, 1:]
        target = F.pad(target, (0, -target.shape[1] % size), value=PAD)
        blocks = target.unflatten(1, (-1, size))
        real = (blocks[..., :1] != PAD).expand_as(blocks)
        count = (network.noise.uniform("count", blocks.shape[:2]) * size).long() + 1
        masked = lowest(network.noise.uniform("mask", blocks.shape), real, count).flatten(1)
        clean = target.masked_fill(target == PAD, EOS)
        memory = network.encode(batch.source)
        hidden = network.denoised(memory, clean.masked_fill(masked, MASK), clean)
        losses = network.embedding.cross_entropy(hidden, clean, masked, batch.smoothing)
        return {"loss": batch.token_mean(losses, masked)}
