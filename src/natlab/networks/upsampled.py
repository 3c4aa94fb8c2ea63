"""A decoder several times as long as the source, for methods that predict no length."""

from dataclasses import dataclass

from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.errors import between
from natlab.networks.base import Network, NoOptions
from natlab.parts.masks import all_masks
from natlab.parts.transformer import Decoder


@dataclass(frozen=True, kw_only=True)
class Upsampling(NoOptions):
    upsample: int = 2  # decoder positions for each of the source's, BOS and EOS included

    def __post_init__(self) -> None:
        super().__post_init__()
        between(self, upsample=(2, 16))


class Upsampled(Network):
    def build_decoder(self) -> Decoder:
        return self.parallel_decoder(self.options.upsample * self.shape.max_length)

    def masks(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, source] -> the input, [batch, upsample * source], and its lengths, [batch]."""
        lengths = self.options.upsample * (source != PAD).sum(1)
        return all_masks(lengths, self.options.upsample * source.shape[1]), lengths
