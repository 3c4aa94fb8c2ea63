"""Reading CTC's frames, greedily or by prefix beam search."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import BLANK, PAD
from natlab.errors import between
from natlab.networks.base import State
from natlab.networks.frames import Frames
from natlab.search.base import Candidate, Search, as_targets, distinct
from natlab.search.ctc import collapse, prefix_beam_search


@dataclass(frozen=True, kw_only=True)
class CollapseDecode:
    beam: int = 1  # 1 is greedy; more is prefix beam search, over as many tokens a frame
    length_penalty: float = 0.0  # its results rank by log p / length ** this

    def __post_init__(self) -> None:
        between(self, beam=(1, 64))
        if self.beam == 1 and self.length_penalty:
            raise ValueError("length_penalty has no effect on greedy search. Set beam too")


class Collapse(Search[Frames]):
    Decode = CollapseDecode

    def start(self, network: Frames, source: Tensor, decode: CollapseDecode) -> State:
        return self._read(network, *network.open(source), decode)

    def _read(self, network: Frames, hidden: Tensor, real: Tensor, decode: CollapseDecode) -> State:
        if decode.beam == 1:
            symbols = network.best(hidden, real, None)[1][..., 0]
            return {"tokens": symbols.where(collapse(symbols, real, BLANK), PAD)}
        blank = torch.full_like(real, BLANK, dtype=torch.int64)[..., None]
        scores, tokens = network.embedding.likeliest(hidden, real, decode.beam, blank)
        return {"scores": scores, "choices": tokens, "frames": real.sum(1)}

    def finish(self, network: Frames, state: State, decode: CollapseDecode) -> list[list[int]]:
        return [strings[0] for strings in self._strings(network, state, decode)]

    def start_candidates(self, network: Frames, source: Tensor, decode: CollapseDecode) -> State:
        hidden, real = network.open(source)
        return self._read(network, hidden, real, decode) | {"hidden": hidden, "real": real}

    def candidates(
        self, network: Frames, state: State, decode: CollapseDecode, count: int
    ) -> list[list[Candidate]]:
        """Each is scored over all its alignments, of which the beam saw only some."""
        strings = [row[:count] for row in self._strings(network, state, decode)]
        targets = as_targets(strings, state["real"].device)
        scores = network.spelling(state["hidden"], state["real"], targets).tolist()
        rows = zip(strings, scores, strict=True)
        return [distinct(zip(*row, strict=False), count, merge=False) for row in rows]

    def _strings(
        self, network: Frames, state: State, decode: CollapseDecode
    ) -> list[list[list[int]]]:
        if decode.beam == 1:
            return [[row] for row in super().finish(network, state, decode)]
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
