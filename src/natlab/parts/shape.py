"""The `model` settings of a study."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    encoder_layers: int = 6
    decoder_layers: int = 6
    dim: int = 512
    ffn: int = 2048
    heads: int = 8
    dropout: float = 0.1
    norm: Literal["pre", "post"] = "pre"
    activation: Literal["relu", "gelu"] = "relu"
    positions: Literal["sinusoidal", "learned"] = "sinusoidal"
    init: Literal["xavier", "normal"] = "xavier"  # normal is N(0, 0.02)
    max_length: int = 256  # pieces in a sentence, with BOS and EOS

    def __post_init__(self) -> None:
        for name in ("encoder_layers", "decoder_layers", "dim", "ffn", "heads"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1")
        if self.dim % self.heads or self.dim % 2:
            raise ValueError(
                f"dim ({self.dim}) must be even and a multiple of heads ({self.heads})"
            )
        if not 0 <= self.dropout < 1:
            raise ValueError("dropout must be at least 0 and below 1")
        if not 4 <= self.max_length <= 4096:
            raise ValueError("max_length must be between 4 and 4096")
