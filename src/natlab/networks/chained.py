"""A parallel network that also scores each pair of neighbouring tokens."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.data.vocabulary import MASK, PAD
from natlab.errors import between, not_negative
from natlab.networks.parallel import Parallel, ParallelOptions
from natlab.ops.chain import Chain
from natlab.ops.shapes import precise
from natlab.parts.masks import all_masks
from natlab.parts.options import ModelOptions

NEVER = -1e9  # finite, as the gradient of a sum over impossible paths would be NaN


@dataclass(frozen=True, kw_only=True)
class ChainOptions(ParallelOptions):
    rank: int = 32  # of the matrix of transitions
    choices: int = 64  # tokens kept at each position
    token_weight: float = 0.5  # of the plain cross-entropy, beside the chain's loss

    def __post_init__(self) -> None:
        super().__post_init__()
        between(self, rank=(1, 256), choices=(2, 256))
        not_negative(self, "token_weight")


class Chained(Parallel):
    def __init__(self, shape: ModelOptions, options: Any, vocabulary_size: int) -> None:
        super().__init__(shape, options, vocabulary_size)
        size, deviation = (len(self.embedding.weight), options.rank), options.rank**-0.5
        tables = {side: torch.randn(size) * deviation for side in ("leaving", "entering")}
        self.transitions = nn.ParameterDict(tables)

    def chain(
        self,
        scores: Tensor,  # [rows, time, choice]
        tokens: Tensor,  # [rows, time, choice]
        lengths: Tensor,  # [rows]
    ) -> Chain:
        """BOS, EOS and padding take the first choice, which scores nothing."""
        frame = all_masks(lengths, tokens.shape[1])[..., None]
        tokens = tokens.where(frame == MASK, frame)
        fixed = (torch.arange(tokens.shape[2], device=tokens.device) > 0) * NEVER
        leaving = F.embedding(tokens, precise(self.transitions["leaving"]))
        entering = F.embedding(tokens, precise(self.transitions["entering"]))
        entering = entering * (frame != PAD)[..., None]
        return Chain(scores.where(frame == MASK, fixed), leaving, entering)
