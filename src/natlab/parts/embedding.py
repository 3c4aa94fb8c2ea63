"""Token and position embeddings. The token matrix is also the output projection."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.data.vocabulary import EOS, FIRST_WORD
from natlab.ops.projection import best_tokens, smoothed_loss, token_log_probs
from natlab.ops.select import BLOCK
from natlab.ops.shapes import is_exporting, precise
from natlab.ops.shortlist import Shortlist, best_listed
from natlab.parts.options import ModelOptions


def _table(rows: int, shape: ModelOptions) -> nn.Parameter:
    deviation = 0.02 if shape.init == "normal" else shape.dim**-0.5
    return nn.Parameter(torch.randn(rows, shape.dim) * deviation)


class Embedding(nn.Module):
    bans: Tensor  # [2, vocab] added to logits: 0 at the words, and in the second row at EOS too

    def __init__(self, vocabulary_size: int, shape: ModelOptions) -> None:
        super().__init__()
        # Spare rows align the matrix for fast kernels. They are never a target or an output.
        self.weight = _table(math.ceil(vocabulary_size / BLOCK) * BLOCK, shape)
        self.separate = shape.embeddings == "separate"  # `weight` is then the output's alone
        if self.separate:
            self.source_table, self.target_table = (_table(len(self.weight), shape) for _ in "st")
        self.words = slice(FIRST_WORD, vocabulary_size)
        bans = torch.full((2, len(self.weight)), -torch.inf)
        bans[:, self.words] = bans[1, EOS] = 0
        self.register_buffer("bans", bans, persistent=False)
        self.scale = shape.dim**0.5
        self.shortlist: Shortlist | None = None  # of the batch that is being searched

    def forward(self, tokens: Tensor) -> Tensor:  # [...] -> [..., dim]
        return self._look_up(tokens, self.target_table if self.separate else self.weight)

    def source(self, tokens: Tensor) -> Tensor:  # [...] -> [..., dim]
        return self._look_up(tokens, self.source_table) if self.separate else self(tokens)

    def _look_up(self, tokens: Tensor, table: Tensor) -> Tensor:
        # A CPU adds up a token's gradients in the table's precision, and bf16 would lose them.
        table = precise(table) if table.is_cpu and self.training else table
        return (F.embedding(tokens, table) * self.scale).to(self.weight.dtype)

    def cross_entropy(
        self,
        hidden: Tensor,  # [batch, time, dim]
        target: Tensor,  # [batch, time]
        scored: Tensor,  # [batch, time] False where the result is not used
        smoothing: Tensor | float,
    ) -> Tensor:  # [batch, time]
        picked, mean = token_log_probs(hidden, self.weight, target[..., None], scored)
        return smoothed_loss(picked[..., 0], mean, smoothing)

    def likeliest(
        self,
        hidden: Tensor,
        wanted: Tensor | None,
        count: int,
        also: Tensor | int | None = None,
        normalised: bool = True,
        first: int = FIRST_WORD,
    ) -> tuple[Tensor, Tensor]:
        """`best_tokens` among the ids from `first` on; fewer if there are few of them."""
        count = min(count, self.words.stop - first)
        return self._top(hidden, slice(first, self.words.stop), wanted, count, also, normalised)

    def next_token(self, hidden: Tensor, wanted: Tensor, may_end: Tensor) -> Tensor:  # [..., 1]
        """The likeliest word, or EOS if that is as likely and the scalar `may_end` is True."""
        return self._top(hidden, F.embedding(may_end.long(), self.bans), wanted, 1, None, False)[1]

    def _top(self, hidden: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
        if self.shortlist:
            return best_listed(self.shortlist, hidden, self.weight, *options)
        return best_tokens(hidden, self.weight, *options)

    def best(
        self, hidden: Tensor, wanted: Tensor, normalised: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Log-probability and id of the likeliest word at each position, shaped as `wanted`."""
        scores, ids = self.likeliest(hidden, wanted, 1, normalised=normalised)
        return scores[..., 0], ids[..., 0]


class Positions(nn.Module):
    table: Tensor

    def __init__(self, count: int, shape: ModelOptions) -> None:
        super().__init__()
        if shape.positions == "learned":
            self.table = _table(count, shape)
        else:
            places = torch.arange(count)[:, None]
            # Named, as `linspace` ignores the default device once transformers has loaded a model.
            angles = places * 1e4 ** -torch.linspace(0, 1, shape.dim // 2, device=places.device)
            self.register_buffer("table", torch.cat([angles.sin(), angles.cos()], 1), False)

    def forward(self, time: int) -> Tensor:  # [time, dim]
        if is_exporting():
            return F.embedding(torch.arange(time).clamp_max(len(self.table) - 1), self.table)
        if time <= len(self.table):
            return self.table[:time]
        return F.pad(self.table, (0, 0, 0, time - len(self.table)))  # a bucket's padding
