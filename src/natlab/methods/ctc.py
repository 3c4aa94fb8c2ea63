"""CTC (Libovický and Helcl, 2018), with glancing on the Viterbi alignment (Qian et al., 2021)."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BLANK, PAD
from natlab.methods.base import Batch, Drafter, State
from natlab.ops.ctc import ctc_alignment, ctc_log_likelihood
from natlab.ops.projection import token_log_probs
from natlab.ops.shapes import within
from natlab.parts.transformer import Decoder, Memory
from natlab.parts.upsampling import Upsampling
from natlab.search.ctc import collapse, prefix_beam_search
from natlab.search.draft import ctc_advance, ctc_draft, running


@dataclass(frozen=True, kw_only=True)
class CtcDecode:
    beam: int = 1  # 1 is greedy; more is prefix beam search, over as many tokens a frame
    length_penalty: float = 0.0  # its results rank by log p / length ** this

    def __post_init__(self) -> None:
        if not 1 <= self.beam <= 64:
            raise ValueError("beam must be between 1 and 64")
        if self.beam == 1 and self.length_penalty:
            raise ValueError("length_penalty has no effect on greedy search. Set beam too")


class Ctc(Drafter):
    """The first and last positions hold BOS and EOS; the frames are those between."""

    Options = Upsampling
    Decode = CtcDecode
    recipe = {"model": {"activation": "gelu"}, "training": {"beta2": 0.999, "clip": 2.0}}

    def build_decoder(self) -> Decoder:
        return Decoder(self.shape, self.noise, self.options.upsample * self.shape.max_length)

    def fits(self, source: np.ndarray, target: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        return self.options.upsample * source >= target + repeats

    def frames(self, inputs: Tensor, memory: Memory) -> Tensor:  # [batch, M] -> [batch, M - 2, dim]
        return self.decoder(self.embedding(inputs), (inputs != PAD)[:, None], memory)[:, 1:-1]

    def _best(self, hidden: Tensor, real: Tensor, also: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each frame's best word or blank. Only those who look up other symbols need scores."""
        return self.embedding.likeliest(hidden, real, 1, also, also is not None, first=BLANK)

    @torch.no_grad()
    def glance(self, batch: Batch, inputs: Tensor, memory: Memory, wanted: Tensor) -> Tensor:
        """The inputs with some frames revealed. `wanted` is blank and the target, at each frame."""
        frames, words, target = (inputs != PAD).sum(1) - 2, batch.lengths - 2, batch.target[:, 1:]
        real = within(frames, inputs.shape[1] - 2)
        scores, guess = self._best(self.frames(inputs, memory), real, wanted)
        states = ctc_alignment(scores[..., 1:], target, frames, words)
        # At a blank, this is the next token, or at the end the last.
        token = target.gather(1, (states // 2).minimum(words[:, None] - 1).clamp_min(0))
        errors = ((guess[..., 0] != token.where(states % 2 == 1, BLANK)) & real).sum(1)
        chance = self.options.ratio(batch.progress) * errors / frames
        revealed = (self.noise.uniform("glance", real.shape) < chance[:, None]) & real
        return torch.cat([inputs[:, :1], token.where(revealed, inputs[:, 1:-1]), inputs[:, -1:]], 1)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        memory, target = self.encode(batch.source), batch.target[:, 1:]
        inputs, lengths = self.options.masks(batch.source)
        frames = lengths - 2
        real = within(frames, inputs.shape[1] - 2)
        wanted = torch.cat([torch.full_like(target[:, :1], BLANK), target], 1)
        wanted = wanted[:, None].expand(-1, real.shape[1], -1)
        if self.options.glances:
            inputs = self.glance(batch, inputs, memory, wanted)
        hidden = self.frames(inputs, memory)
        emissions, mean = token_log_probs(hidden, self.embedding.weight, wanted, real)
        per_frame = -ctc_log_likelihood(emissions, target, frames, batch.lengths - 2) / frames
        losses = (1 - batch.smoothing) * per_frame[:, None] - batch.smoothing * mean
        return {"loss": batch.token_mean(losses, real)}

    def _open(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """The frames' states, and which are real."""
        inputs, lengths = self.options.masks(source)
        hidden = self.frames(inputs, self.encode(source))
        return hidden, within(lengths - 2, hidden.shape[1])

    def start(self, source: Tensor, decode: CtcDecode) -> State:
        hidden, real = self._open(source)
        if decode.beam == 1:
            symbols = self._best(hidden, real, None)[1][..., 0]
            return {"tokens": symbols.where(collapse(symbols, real, BLANK), PAD)}
        blank = torch.full_like(real, BLANK, dtype=torch.int64)[..., None]
        scores, tokens = self.embedding.likeliest(hidden, real, decode.beam, blank)
        return {"scores": scores, "choices": tokens, "frames": real.sum(1)}

    def finish(self, state: State, decode: CtcDecode) -> list[list[int]]:
        if decode.beam == 1:
            return super().finish(state, decode)
        scores, choices = state["scores"].cpu(), state["choices"].cpu()
        return [
            prefix_beam_search(
                scores[row, :frames, -1].tolist(),
                choices[row, :frames].tolist(),
                scores[row, :frames, :-1].tolist(),
                decode.beam,
                decode.length_penalty,
            )
            for row, frames in enumerate(state["frames"].tolist())
        ]

    def lattice(self, source: Tensor, length: int) -> State:
        hidden, real = self._open(source)
        blank = torch.full_like(real, BLANK, dtype=torch.int64)
        scores, symbols = self._best(hidden, real, blank[..., None])
        best, blanks = F.pad(scores[..., 0] * real, (0, 1)), running(scores[..., 1])
        rest = best.flip(1).cumsum(1).flip(1)
        return {
            "hidden": hidden,
            "normaliser": self.normaliser(hidden, blank, scores[..., 1]),
            "symbols": symbols[..., 0].where(real, BLANK),
            "blanks": blanks,
            "rest": rest.where(F.pad(real, (1, 0), value=True), -torch.inf),
            "ends": torch.stack([blanks, torch.full_like(blanks, -torch.inf)], 1),
        }

    def advance(self, state: State, last: Tensor, new: Tensor, counts: Tensor) -> State:
        repeats, emitted = (
            new == torch.cat([last[:, None], new[:, :-1]], 1),
            self.emitted(state, new),
        )
        return {"ends": ctc_advance(state["ends"], state["blanks"], emitted, repeats, counts)}

    def propose(self, state: State, last: Tensor, length: int) -> Tensor:
        return ctc_draft(state["ends"], state["rest"], state["symbols"], last, length)
