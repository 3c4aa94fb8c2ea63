"""Predicting the target's length as an offset from the source's or else outright."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.ops.shapes import precise
from natlab.parts.layer import initialise
from natlab.parts.options import ModelOptions
from natlab.parts.transformer import Memory

CLASSES = 2 * ModelOptions.length_offset  # the fewest that a predictor has
SHORTEST = 3  # BOS, a word, EOS


def length_limit[Length: (int, Tensor)](source_length: Length) -> Length:
    """`ModelOptions.length_limit` before any fitting. Position tables are sized by it."""
    return ModelOptions().length_limit(source_length)


class LengthPredictor(nn.Module):
    def __init__(self, shape: ModelOptions) -> None:
        super().__init__()
        self.shape, self.classes = shape, 2 * shape.length_offset
        self.classifier = initialise(nn.Linear(shape.dim, self.classes), shape)

    def forward(self, memory: Memory) -> tuple[Tensor, Tensor]:
        """Log-probabilities of the classes, and the lengths they stand for; [batch, classes]."""
        source_lengths = memory.real.sum(1, keepdim=True)
        pooled = (memory.states * memory.real[..., None]).sum(1) / source_lengths
        offsets = torch.arange(self.classes, device=pooled.device) - self.classes // 2
        absolute = self.shape.lengths == "absolute"
        middle = torch.full_like(source_lengths, self.classes // 2) if absolute else source_lengths
        return precise(self.classifier(pooled)).log_softmax(-1), middle + offsets

    def loss(self, memory: Memory, target_lengths: Tensor) -> Tensor:  # [batch]
        log_probs, lengths = self(memory)
        classes = (target_lengths - lengths[:, 0]).clamp(0, self.classes - 1)
        return F.nll_loss(log_probs, classes, reduction="none")

    def chances(self, memory: Memory, wanted: Tensor) -> Tensor:  # both [batch, K]
        """The log-probabilities of these lengths; minus infinity for one that has no class."""
        log_probs, lengths = self(memory)
        classes = wanted - lengths[:, :1]
        inside = classes.clamp(0, self.classes - 1)
        return log_probs.gather(1, inside).where(inside == classes, -torch.inf)

    def likeliest(self, memory: Memory, count: int) -> Tensor:  # [batch, count]
        """The likeliest valid lengths. Where fewer are valid, some come twice."""
        log_probs, lengths = self(memory)
        limits = self.shape.length_limit(memory.real.sum(1, keepdim=True))
        valid = (lengths >= SHORTEST) & (lengths <= limits)
        best = log_probs.masked_fill(~valid, -torch.inf).topk(count).indices
        return lengths.gather(1, best.where(valid.gather(1, best), best[:, :1]))
