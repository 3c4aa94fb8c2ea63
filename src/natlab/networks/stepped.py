"""A parallel decoder that is told how noisy its draft is."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.data.vocabulary import PAD
from natlab.errors import between
from natlab.networks.parallel import MaskOptions, Parallel
from natlab.ops.shapes import precise
from natlab.parts.options import ModelOptions
from natlab.parts.transformer import Keys, Memory


@dataclass(frozen=True, kw_only=True)
class StepOptions(MaskOptions):
    steps: int = 50  # at step t, a word is masked with probability t / steps

    def __post_init__(self) -> None:
        super().__post_init__()
        between(self, steps=(1, 4096))


class Stepped(Parallel):
    def __init__(self, shape: ModelOptions, options: Any, vocabulary_size: int) -> None:
        super().__init__(shape, options, vocabulary_size)
        self.steps = nn.ParameterDict({"table": torch.zeros(options.steps, shape.dim)})

    def read_at(
        self,
        step: Tensor,  # [rows] or [1], from 1
        tokens: Tensor,  # [rows, time]
        memory: Memory,
        source_keys: Keys | None = None,
    ) -> Tensor:  # [rows, time, dim]
        inputs = self.embedding(tokens)
        told = F.embedding(step - 1, precise(self.steps["table"])).to(inputs.dtype)
        return self.decoder.parallel(inputs + told[:, None], tokens != PAD, memory, source_keys)
