"""Greedy search: what a beam of one gives, with no scores to add up and no history to reorder."""

import torch
from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, PAD
from natlab.networks.base import State


def start_greedy(
    limits: Tensor,  # [batch] the most tokens in a translation, with EOS
    steps: int,  # at least the largest limit
) -> State:
    return {
        "step": limits.new_zeros(()),
        "limits": limits,
        "last": limits.new_full((len(limits), 1), BOS),
        "tokens": limits.new_full((len(limits), steps), PAD),
        "done": torch.zeros_like(limits, dtype=torch.bool),
    }


def advance_greedy(state: State, token: Tensor) -> State:  # [batch, 1] the best word, or EOS
    step, length = state["step"], state["step"] + 1
    done = state["done"] | (token[:, 0] == EOS) | (length >= state["limits"])
    word = token * ~done[:, None]  # PAD is 0
    return state | {
        "step": length,
        "last": token,
        "tokens": state["tokens"].scatter(1, step.expand_as(word), word),
        "done": done,
    }
