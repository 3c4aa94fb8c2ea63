"""The input of a parallel decoder that knows nothing yet."""

import torch
from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, MASK, PAD


def all_masks(lengths: Tensor, width: int) -> Tensor:  # [...] -> [..., width]
    """BOS, masks, EOS, then padding."""
    position = torch.arange(width, device=lengths.device)
    last = lengths[..., None] - 1
    tokens = torch.where(position < last, MASK, PAD).masked_fill(position == last, EOS)
    return tokens.masked_fill(position == 0, BOS)
