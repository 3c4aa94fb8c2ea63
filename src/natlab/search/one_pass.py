"""Decoding a few likely lengths in one pass, and keeping the best."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.errors import between
from natlab.networks.base import State
from natlab.networks.parallel import Parallel
from natlab.ops.shapes import interior, within
from natlab.parts.length import CLASSES
from natlab.parts.transformer import Memory
from natlab.search.base import Candidate, Search, distinct, without_repeats


@dataclass(frozen=True, kw_only=True)
class LengthDecode:
    length_beam: int = 5  # decode this many lengths and keep the best mean log-probability
    merge_repeats: bool = False  # write neighbouring equal pieces once

    def __post_init__(self) -> None:
        between(self, length_beam=(1, CLASSES))


class OnePass(Search[Parallel]):
    Decode = LengthDecode
    quick_decode = {"length_beam": 1}

    def fill(
        self, network: Parallel, source: Tensor, memory: Memory, decode: LengthDecode, scored: bool
    ) -> State:
        """The "drafts", their "scores" and which are "words"; each [batch, K, width]."""
        lengths, width = network.likeliest_lengths(memory, decode.length_beam)
        real = within(lengths.flatten(), width)
        hidden = network.decoder.parallel(network.inputs(source, lengths, width), real, memory)
        words = interior(lengths, width)  # [batch, K, width]
        scores, tokens = network.embedding.best(hidden.unflatten(0, lengths.shape), words, scored)
        return {"drafts": tokens, "scores": scores, "words": words}

    def start(self, network: Parallel, source: Tensor, decode: LengthDecode) -> State:
        found = self.fill(network, source, network.encode(source), decode, decode.length_beam > 1)
        return {"tokens": best_candidate(found["drafts"], found["scores"], found["words"])}

    def finish(self, network: Parallel, state: State, decode: LengthDecode) -> list[list[int]]:
        rows = super().finish(network, state, decode)
        return list(map(without_repeats, rows)) if decode.merge_repeats else rows

    def start_candidates(self, network: Parallel, source: Tensor, decode: LengthDecode) -> State:
        memory = network.encode(source)
        return with_chances(network, memory, self.fill(network, source, memory, decode, True))

    def candidates(
        self, network: Parallel, state: State, decode: LengthDecode, count: int
    ) -> list[list[Candidate]]:
        return ranked_candidates(state, count, decode.merge_repeats)


def with_chances(network: Parallel, memory: Memory, state: State) -> State:
    """Add the log-probability of each draft's length, [batch, K]."""
    return state | {"chances": network.length.chances(memory, state["words"].sum(-1) + 2)}


def ranked_candidates(state: State, count: int, merge: bool) -> list[list[Candidate]]:
    """The "drafts" in the order of `best_candidate`, each with its words' and length's scores."""
    words = state["words"]
    sums = state["scores"].where(words, 0).sum(-1)
    orders = (sums / words.sum(-1)).argsort(dim=1, descending=True, stable=True).tolist()
    drafts, totals = state["drafts"].where(words, PAD).tolist(), (sums + state["chances"]).tolist()
    return [
        distinct(((row[k], total[k]) for k in order), count, merge)
        for row, total, order in zip(drafts, totals, orders, strict=True)
    ]


def best_candidate(tokens: Tensor, scores: Tensor, words: Tensor) -> Tensor:
    """[batch, K, width] -> [batch, width]. By the mean score: a sum would favour short outputs."""
    if tokens.shape[1] == 1:
        return tokens.where(words, PAD)[:, 0]
    best = (scores.where(words, 0).sum(-1) / words.sum(-1)).argmax(1)
    return tokens.where(words, PAD)[torch.arange(len(best), device=best.device), best]
