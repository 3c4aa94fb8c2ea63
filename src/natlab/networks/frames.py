"""CTC's network, which writes a word or a blank at each frame."""

import numpy as np
import torch
from torch import Tensor

from natlab.data.vocabulary import BLANK, PAD
from natlab.networks.upsampled import Upsampled
from natlab.ops.ctc import ctc_log_likelihood
from natlab.ops.projection import token_log_probs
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

    def spelling(self, hidden: Tensor, real: Tensor, targets: Tensor) -> Tensor:
        """[batch, K] log p of the targets, [batch, K, time], over all alignments to what `open`
        gave; minus infinity for one that does not fit."""
        wanted = torch.cat([torch.full_like(targets[..., :1], BLANK), targets[..., 1:]], 2)
        wanted = wanted.flatten(1)[:, None].expand(-1, real.shape[1], -1)
        emissions, _ = token_log_probs(hidden, self.embedding.weight, wanted, real)
        emissions = emissions.unflatten(2, targets.shape[1:]).transpose(1, 2).flatten(0, 1)
        tokens = targets.flatten(0, 1)[:, 1:]
        frames, words = real.sum(1).repeat_interleave(targets.shape[1]), (tokens != PAD).sum(1) - 1
        repeats = ((tokens[:, 1:] == tokens[:, :-1]) & (tokens[:, 1:] != PAD)).sum(1)
        fits = words + repeats <= frames
        scores = ctc_log_likelihood(emissions, tokens, frames, words * fits)
        return scores.where(fits, -torch.inf).view(targets.shape[:2])

    def likelihood(self, source: Tensor, target: Tensor) -> Tensor:  # [batch]
        return self.spelling(*self.open(source), target[:, None])[:, 0]
