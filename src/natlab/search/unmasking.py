"""Reversing absorbing diffusion: the number of masks falls along a cosine."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from natlab.data.vocabulary import MASK
from natlab.networks.base import State, memory_of, unpack_keys
from natlab.networks.parallel import Parallel
from natlab.ops.select import lowest
from natlab.search.mask_predict import MaskPredict, MaskPredictDecode


@dataclass(frozen=True, kw_only=True)
class UnmaskDecode(MaskPredictDecode):
    # Which written words among the least sure become masks again. "fallen" are those that are
    # still their position's best, with a lower score than when they were written.
    remask: Literal["any", "fallen"] = "any"


def still_masked(count: Tensor | int, passes: Tensor, decode: MaskPredictDecode) -> Tensor:
    """How many of `count` after so many passes. The margin keeps a cosine of exactly a half from
    being rounded down on one route and not on another."""
    return (count * torch.cos(passes.float() * (math.pi / 2 / decode.iterations)) + 1e-3).long()


class Unmask(MaskPredict):
    """It needs a `Stepped` network, which is told the step that masks as much as the draft has."""

    Decode = UnmaskDecode

    def read(self, network: Any, state: State, decode: MaskPredictDecode) -> Tensor:
        step = still_masked(network.options.steps, state["iteration"][None] - 1, decode)
        rows, memory = state["drafts"].flatten(0, 1), memory_of(state)
        return network.read_at(step.clamp_min(1), rows, memory, unpack_keys("source", state))

    def revise(self, network: Parallel, state: State, hidden: Tensor, decode: Any) -> State:
        drafts, words, scores = state["drafts"], state["words"], state["scores"]
        masked = drafts == MASK
        fresh, guess = network.embedding.best(hidden, words)
        counts = still_masked(words.sum(-1), state["iteration"], decode)
        unsure = lowest(fresh, words, counts)
        if decode.remask == "fallen":
            unsure = unsure & (masked | ((guess == drafts) & (fresh < scores)))
        return {
            "drafts": guess.where(masked, drafts).masked_fill(unsure, MASK),
            "scores": fresh.where(masked, scores),
            "done": (counts == 0).all(1),
        }
