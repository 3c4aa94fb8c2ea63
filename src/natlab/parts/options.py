"""The `model` settings of a study."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from natlab.errors import at_most, below_one, between

if TYPE_CHECKING:
    from torch import Tensor

# From an `init` parent, whose weights rely on them.
INHERITED = ("activation", "positions", "source_inputs", "embeddings", "source_bos", "lengths")
FITTED = ("length_offset", "length_slack")

# Training holds 16 bytes for each, and a model is never split over cards.
MAX_WEIGHTS = 10**10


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
    positions: Literal["sinusoidal", "learned", "rotary"] = "sinusoidal"
    source_inputs: bool = False  # a parallel decoder's input adds the source, stretched to fit
    init: Literal["xavier", "normal"] = "xavier"  # normal is N(0, 0.02)
    max_length: int = 256  # pieces in a sentence, with BOS and EOS
    # Training raises these two where its corpus needs more.
    length_offset: int = 128  # a predicted length is at most this far from the source's
    length_slack: int = 10  # a search stops at twice the source's length and this
    # Imported models need these three.
    embeddings: Literal["shared", "separate"] = "shared"  # for source, target and output
    source_bos: bool = True  # whether the encoder reads the BOS before a source
    lengths: Literal["offset", "absolute"] = "offset"  # what the length predictor's classes mean

    def __post_init__(self) -> None:
        for name in ("encoder_layers", "decoder_layers", "dim", "ffn", "heads"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1")
        at_most(self, encoder_layers=1000, decoder_layers=1000, dim=32_768, ffn=262_144)
        attention, feed_forward = 4 * self.dim**2, 2 * self.dim * self.ffn
        weights = self.encoder_layers * (attention + feed_forward)
        weights += self.decoder_layers * (2 * attention + feed_forward)
        if weights > MAX_WEIGHTS:
            raise ValueError(
                f"these layers have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}. "
                "Lower dim, ffn or the number of layers"
            )
        if self.dim % self.heads or self.dim % 2:
            raise ValueError(
                f"dim ({self.dim}) must be even and a multiple of heads ({self.heads})"
            )
        if self.positions == "rotary" and self.dim // self.heads % 2:
            raise ValueError(
                f"rotary positions need an even dim / heads, and it is {self.dim // self.heads}. "
                "Change one of the two, or set positions to sinusoidal"
            )
        below_one(self, "dropout")
        between(self, max_length=(4, 4096))
        for name in FITTED:
            if not (least := getattr(ModelOptions, name)) <= getattr(self, name) <= 4096:
                raise ValueError(f"{name} must be between {least} and 4096")
        if self.lengths == "absolute" and self.max_length > 2 * self.length_offset:
            raise ValueError("absolute lengths need length_offset to be half of max_length or more")

    def length_limit[Length: (int, "Tensor")](self, source_length: Length) -> Length:
        """The longest translation that a search may write."""
        return 2 * source_length + self.length_slack
