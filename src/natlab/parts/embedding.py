"""Token and position embeddings. The token matrix is also the output projection."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.data.vocabulary import FIRST_WORD
from natlab.ops.projection import best_tokens, token_log_probs
from natlab.ops.select import BLOCK
from natlab.ops.shapes import precise
from natlab.parts.shape import ModelOptions


def _table(rows: int, shape: ModelOptions) -> nn.Parameter:
    deviation = 0.02 if shape.init == "normal" else shape.dim**-0.5
    return nn.Parameter(torch.randn(rows, shape.dim) * deviation)


class Embedding(nn.Module):
    def __init__(self, vocabulary_size: int, shape: ModelOptions) -> None:
        super().__init__()
        # Spare rows align the matrix for fast kernels. They are never a target or an output.
        self.weight = _table(math.ceil(vocabulary_size / BLOCK) * BLOCK, shape)
        self.words = slice(FIRST_WORD, vocabulary_size)
        self.scale = shape.dim**0.5

    def forward(self, tokens: Tensor) -> Tensor:  # [...] -> [..., dim]
        # A CPU adds up a token's gradients in the table's precision, and bf16 would lose them.
        table = precise(self.weight) if self.weight.is_cpu and self.training else self.weight
        return (F.embedding(tokens, table) * self.scale).to(self.weight.dtype)

    def cross_entropy(
        self,
        hidden: Tensor,  # [batch, time, dim]
        target: Tensor,  # [batch, time]
        scored: Tensor,  # [batch, time] False where the result is not used
        smoothing: Tensor | float,
    ) -> Tensor:  # [batch, time]
        picked, mean = token_log_probs(hidden, self.weight, target[..., None], scored)
        return -(1 - smoothing) * picked[..., 0] - smoothing * mean

    def likeliest(
        self, hidden: Tensor, wanted: Tensor, count: int, also: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`best_tokens` among the words, never a special id; fewer if there are few words."""
        count = min(count, self.words.stop - self.words.start)
        return best_tokens(hidden, self.weight, self.words, wanted, count, also)

    def best(self, hidden: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probability and id of the likeliest word at each position, shaped as `wanted`."""
        scores, ids = self.likeliest(hidden, wanted, 1)
        return scores[..., 0], ids[..., 0]


class Positions(nn.Module):
    table: Tensor

    def __init__(self, count: int, shape: ModelOptions) -> None:
        super().__init__()
        if shape.positions == "learned":
            self.table = _table(count, shape)
        else:
            rates = 1e4 ** -torch.linspace(0, 1, shape.dim // 2)
            angles = torch.arange(count)[:, None] * rates
            self.register_buffer("table", torch.cat([angles.sin(), angles.cos()], 1), False)

    def forward(self, time: int) -> Tensor:  # [time, dim]
        if time <= len(self.table):
            return self.table[:time]
        return F.pad(self.table, (0, 0, 0, time - len(self.table)))  # a bucket's padding
