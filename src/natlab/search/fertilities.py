"""Decoding from the expected fertilities, and from sampled ones (noisy parallel decoding)."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.errors import between
from natlab.networks.base import State
from natlab.networks.fertile import DRAW_BITS, FERTILITIES, MOST_CANDIDATES, Fertile, fertile
from natlab.ops.shapes import interior, longest, within
from natlab.parts.length import SHORTEST
from natlab.search.base import Candidate, Search, without_repeats
from natlab.search.one_pass import best_candidate, ranked_candidates


@dataclass(frozen=True, kw_only=True)
class FertilityDecode:
    fertilities: Literal["mean", "argmax"] = "mean"  # those of the first candidate
    candidates: int = 1  # the others have sampled ones; the best mean log-probability wins
    merge_repeats: bool = False

    def __post_init__(self) -> None:
        between(self, candidates=(1, MOST_CANDIDATES))


def running_sums(
    network: Fertile,
    chances: Tensor,  # [batch, source, fertility]
    words: Tensor,  # [batch, source]
    decode: FertilityDecode,
) -> Tensor:  # [batch, candidates, source] of each candidate's fertilities
    if decode.fertilities == "argmax":
        first = (chances.argmax(-1) * words).cumsum(1)
    else:  # rounding each by itself would lose the fractions, and with them the length
        mean = (chances * torch.arange(FERTILITIES, device=words.device)).sum(-1)
        first = ((mean * words).cumsum(1) + 0.5).long()
    if decode.candidates == 1:
        return first[:, None]
    places = torch.arange(words.shape[1], device=words.device).clamp_max(len(network.draws) - 1)
    draws = F.embedding(places, network.draws)[:, 1 : decode.candidates] / (1 << DRAW_BITS)
    sampled = (chances.cumsum(-1)[:, None, :, :-1] <= draws.T[..., None]).sum(-1)
    return torch.cat([first[:, None], (sampled * words[:, None]).cumsum(2)], 1)


class FromFertilities(Search[Fertile]):
    Decode = FertilityDecode

    def fill(
        self, network: Fertile, source: Tensor, decode: FertilityDecode, scored: bool
    ) -> State:
        memory, limit = network.encode(source), network.shape.length_limit
        ends = running_sums(network, network.fertilities(memory).exp(), fertile(source), decode)
        lengths = (ends[..., -1] + 2).clamp_min(SHORTEST)
        lengths = lengths.minimum(limit((source != PAD).sum(1, keepdim=True)))
        width = longest(lengths, limit(source.shape[1]))
        inputs, real = network.copied(source, ends, lengths, width), within(lengths, width)
        hidden = network.decoder.parallel(inputs, real.flatten(0, 1), memory)
        words = interior(lengths, width)
        scores, tokens = network.embedding.best(hidden.unflatten(0, lengths.shape), words, scored)
        return {"drafts": tokens, "scores": scores, "words": words}

    def start(self, network: Fertile, source: Tensor, decode: FertilityDecode) -> State:
        found = self.fill(network, source, decode, decode.candidates > 1)
        return {"tokens": best_candidate(found["drafts"], found["scores"], found["words"])}

    def finish(self, network: Fertile, state: State, decode: FertilityDecode) -> list[list[int]]:
        rows = super().finish(network, state, decode)
        return list(map(without_repeats, rows)) if decode.merge_repeats else rows

    def start_candidates(self, network: Fertile, source: Tensor, decode: FertilityDecode) -> State:
        """A candidate's score is that of its words, given its fertilities."""
        found = self.fill(network, source, decode, True)
        return found | {"chances": torch.zeros_like(found["scores"][..., 0])}

    def candidates(
        self, network: Fertile, state: State, decode: FertilityDecode, count: int
    ) -> list[list[Candidate]]:
        return ranked_candidates(state, count, decode.merge_repeats)
