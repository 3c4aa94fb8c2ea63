"""CTC's network, which writes a word or a blank at each frame."""

import numpy as np
from torch import Tensor

from natlab.data.vocabulary import BLANK
from natlab.networks.upsampled import Upsampled
from natlab.ops.shapes import within
from natlab.parts.transformer import Memory


class Frames(Upsampled):
    """The first and last positions hold BOS and EOS; the frames are those between."""

    first_output = BLANK

    def fits(self, source: np.ndarray, target: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        return self.options.upsample * source >= target + repeats

    def frames(self, inputs: Tensor, memory: Memory) -> Tensor:  # [batch, M] -> [batch, M - 2, dim]
        return self.read(inputs, memory)[:, 1:-1]

    def open(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """The frames' states, and which are real."""
        inputs, lengths = self.masks(source)
        hidden = self.frames(inputs, self.encode(source))
        return hidden, within(lengths - 2, hidden.shape[1])

    def best(self, hidden: Tensor, real: Tensor, also: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each frame's best word or blank. Only those who look up other symbols need scores."""
        return self.embedding.likeliest(hidden, real, 1, also, also is not None, first=BLANK)
