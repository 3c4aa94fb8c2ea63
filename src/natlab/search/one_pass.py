"""Decoding a few likely lengths in one pass, and keeping the best."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.networks.base import State
from natlab.networks.parallel import Parallel
from natlab.ops.shapes import interior, within
from natlab.parts.length import CLASSES
from natlab.search.base import Search, without_repeats


@dataclass(frozen=True, kw_only=True)
class LengthDecode:
    length_beam: int = 5  # decode this many lengths and keep the best mean log-probability
    merge_repeats: bool = False  # write neighbouring equal pieces once

    def __post_init__(self) -> None:
        if not 1 <= self.length_beam <= CLASSES:
            raise ValueError(f"length_beam must be between 1 and {CLASSES}")


class OnePass(Search[Parallel]):
    Decode = LengthDecode
    quick_decode = {"length_beam": 1}

    def start(self, network: Parallel, source: Tensor, decode: LengthDecode) -> State:
        memory = network.encode(source)
        lengths, width = network.likeliest_lengths(memory, decode.length_beam)
        real = within(lengths.flatten(), width)
        hidden = network.decoder.parallel(network.inputs(source, lengths, width), real, memory)
        words = interior(lengths, width)  # [batch, K, width]
        compared = decode.length_beam > 1
        scores, tokens = network.embedding.best(hidden.unflatten(0, lengths.shape), words, compared)
        return {"tokens": best_candidate(tokens, scores, words)}

    def finish(self, network: Parallel, state: State, decode: LengthDecode) -> list[list[int]]:
        rows = super().finish(network, state, decode)
        return list(map(without_repeats, rows)) if decode.merge_repeats else rows


def best_candidate(tokens: Tensor, scores: Tensor, words: Tensor) -> Tensor:
    """[batch, K, width] -> [batch, width]. By the mean score: a sum would favour short outputs."""
    if tokens.shape[1] == 1:
        return tokens.where(words, PAD)[:, 0]
    best = (scores.where(words, 0).sum(-1) / words.sum(-1)).argmax(1)
    return tokens.where(words, PAD)[torch.arange(len(best), device=best.device), best]
