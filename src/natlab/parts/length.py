"""Predicting the target's length as an offset from the source's."""

from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.ops.shapes import precise
from natlab.parts.layer import initialise
from natlab.parts.shape import ModelOptions
from natlab.parts.transformer import Memory

CLASSES = 256  # offsets -128 to 127
SHORTEST = 3  # BOS, a word, EOS
Length = TypeVar("Length", int, Tensor)


def length_limit(source_length: Length) -> Length:
    """The longest translation that any search may write."""
    return 2 * source_length + 10


class LengthPredictor(nn.Module):
    def __init__(self, shape: ModelOptions) -> None:
        super().__init__()
        self.classifier = initialise(nn.Linear(shape.dim, CLASSES), shape)

    def forward(self, memory: Memory) -> tuple[Tensor, Tensor]:
        """Log-probabilities of the classes, and the lengths they stand for; [batch, classes]."""
        source_lengths = memory.real.sum(1, keepdim=True)
        pooled = (memory.states * memory.real[..., None]).sum(1) / source_lengths
        offsets = torch.arange(CLASSES, device=pooled.device) - CLASSES // 2
        return precise(self.classifier(pooled)).log_softmax(-1), source_lengths + offsets

    def loss(self, memory: Memory, target_lengths: Tensor) -> Tensor:  # [batch]
        log_probs, lengths = self(memory)
        classes = (target_lengths - lengths[:, 0]).clamp(0, CLASSES - 1)
        return F.nll_loss(log_probs, classes, reduction="none")

    def likeliest(self, memory: Memory, count: int) -> Tensor:  # [batch, count]
        """The likeliest valid lengths. Where fewer are valid, some come twice."""
        log_probs, lengths = self(memory)
        valid = (lengths >= SHORTEST) & (lengths <= length_limit(memory.real.sum(1, keepdim=True)))
        best = log_probs.masked_fill(~valid, -torch.inf).topk(count).indices
        return lengths.gather(1, best.where(valid.gather(1, best), best[:, :1]))
