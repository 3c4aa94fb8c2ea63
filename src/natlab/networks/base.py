"""The encoder-decoder that every method has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from natlab.data.vocabulary import FIRST_WORD, PAD
from natlab.parts.embedding import Embedding
from natlab.parts.layerwise import LayerwiseDecoder
from natlab.parts.length import length_limit
from natlab.parts.noise import Noise
from natlab.parts.options import ModelOptions
from natlab.parts.transformer import Decoder, Encoder, Keys, Memory

# A search's tensors. Each has no axes, or on its first a row or some neighbouring rows a sentence.
type State = dict[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class NoOptions:
    """Options that derive from this one can be joined by inheritance, and keep all their checks."""

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True, kw_only=True)
class Layerwise(NoOptions):
    dslp: bool = False  # every decoder layer predicts the words, and the next reads them


def is_layerwise(options: Any) -> bool:
    return isinstance(options, Layerwise) and options.dslp


class Component:
    """A network, an objective or a search."""

    # Raise it in a built-in component's own class, with any fix that changes its results. What
    # the methods that use it have made is then made again, and nothing else is.
    revision: ClassVar[int] = 1
    # Whether it keeps fixed shapes and reads nothing back to the host, so that it can be captured
    # and compiled. If not, it runs in plain PyTorch.
    capturable: ClassVar[bool] = True


class Network(Component, nn.Module):
    first_output: ClassVar[int] = FIRST_WORD  # the lowest id that a position may predict

    def __init__(self, shape: ModelOptions, options: Any, vocabulary_size: int) -> None:
        super().__init__()
        self.shape, self.options = shape, options
        self.noise = Noise()
        self.embedding = Embedding(vocabulary_size, shape)
        self.encoder = Encoder(shape, self.noise)
        self.decoder = self.build_decoder()

    def build_decoder(self) -> Decoder:
        return self.parallel_decoder(length_limit(self.shape.max_length))

    def parallel_decoder(self, length: int) -> Decoder:
        if not is_layerwise(self.options):
            return Decoder(self.shape, self.noise, length)
        return LayerwiseDecoder(self.shape, self.noise, length, self.embedding, self.first_output)

    def encode(self, source: Tensor) -> Memory:  # [batch, source]
        source = source if self.shape.source_bos else source[:, 1:]
        return self.encoder(self.embedding.source(source), source != PAD)

    def read(self, tokens: Tensor, memory: Memory, source_keys: Keys | None = None) -> Tensor:
        """One parallel pass over a draft: [rows, time] ids -> [rows, time, dim]"""
        return self.decoder.parallel(self.embedding(tokens), tokens != PAD, memory, source_keys)

    def survey(self, counts: Callable[[], np.ndarray]) -> None:
        """Before training. `counts` gives each id's frequency in a fixed sample of the targets."""

    def fits(self, source: np.ndarray, target: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        """Which pairs it can learn from, given their lengths with BOS and EOS and the number of
        equal neighbours in each target; all [pairs]. The others are counted and skipped."""
        return np.ones(len(source), dtype=bool)


def pack_keys(name: str, keys: Keys) -> State:
    return {f"{name}.{i}.{j}": one for i, pair in enumerate(keys) for j, one in enumerate(pair)}


def unpack_keys(name: str, state: State) -> Keys:
    tensors = [tensor for key, tensor in state.items() if key.startswith(f"{name}.")]
    return list(zip(tensors[::2], tensors[1::2], strict=True))


def memory_of(state: State) -> Memory:
    """The encoded source, which a search keeps in its state as `memory._asdict()`."""
    return Memory(state["states"], state["real"])
