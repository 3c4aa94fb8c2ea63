"""DSLP's mixed training: between layers, the truth replaces some of the predictions."""

from dataclasses import dataclass

from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.errors import below_one
from natlab.networks.base import Layerwise, Network


@dataclass(frozen=True, kw_only=True)
class Mixing(Layerwise):
    mixed: float = 0.3  # the share of positions at which it does

    def __post_init__(self) -> None:
        super().__post_init__()
        below_one(self, "mixed")
        if self.mixed not in (0, Mixing.mixed) and not self.dslp:
            raise ValueError("mixed has no effect without DSLP. Set dslp too")


def mixes(network: Network) -> bool:
    options, deep = network.options, network.shape.decoder_layers > 1
    return isinstance(options, Mixing) and options.dslp and options.mixed > 0 and deep


def some_truth(network: Network, tokens: Tensor, among: Tensor) -> Tensor:
    """The `tokens` at random positions, and PAD at the others. All are [batch, time]."""
    chosen = network.noise.uniform("mixed", among.shape) < network.options.mixed
    return tokens.where(chosen & among, PAD)
