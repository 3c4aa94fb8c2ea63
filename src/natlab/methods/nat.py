"""Vanilla NAT (Gu et al., 2018): predict a length, then every token at once."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.methods.base import Batch, Blueprint, Method, State, without_repeats
from natlab.ops.shapes import interior, longest, within
from natlab.parts.copy import SoftCopy, uniform_copy
from natlab.parts.length import CLASSES, LengthPredictor
from natlab.parts.masks import all_masks
from natlab.parts.transformer import Memory


@dataclass(frozen=True, kw_only=True)
class NatOptions:
    inputs: Literal["masks", "uniform_copy", "soft_copy"] = "masks"
    length_weight: float = 0.1

    def __post_init__(self) -> None:
        if self.length_weight < 0:
            raise ValueError("length_weight cannot be negative")


@dataclass(frozen=True, kw_only=True)
class NatDecode:
    length_beam: int = 5  # decode this many lengths and keep the best mean log-probability
    merge_repeats: bool = False  # write neighbouring equal pieces once

    def __post_init__(self) -> None:
        if not 1 <= self.length_beam <= CLASSES:
            raise ValueError(f"length_beam must be between 1 and {CLASSES}")


class Nat(Method):
    Options: ClassVar[type[Any]] = NatOptions
    Decode = NatDecode
    quick_decode = {"length_beam": 1}

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.length = LengthPredictor(self.shape)
        self.copy = SoftCopy() if self.options.inputs == "soft_copy" else uniform_copy

    def inputs(self, source: Tensor, lengths: Tensor, width: int) -> Tensor:
        """[batch, source], [batch, K] -> [batch * K, width, dim]"""
        if self.options.inputs == "masks":
            return self.embedding(all_masks(lengths.flatten(), width))
        return self.copy(self.embedding(source), source != PAD, lengths, width).flatten(0, 1)

    def training_inputs(self, batch: Batch, memory: Memory) -> tuple[Tensor, Tensor]:
        """The decoder's input, [batch, time, dim], and the positions to score, [batch, time]."""
        width = batch.target.shape[1]
        inputs = self.inputs(batch.source, batch.lengths[:, None], width)
        return inputs, interior(batch.lengths, width)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        memory = self.encode(batch.source)
        inputs, scored = self.training_inputs(batch, memory)
        hidden = self.decoder(inputs, (batch.target != PAD)[:, None], memory)
        losses = self.embedding.cross_entropy(hidden, batch.target, scored, batch.smoothing)
        tokens = batch.token_mean(losses, scored)
        length = batch.sentence_mean(self.length.loss(memory, batch.lengths))
        total = tokens + self.options.length_weight * length
        return {"loss": total, "token_loss": tokens, "length_loss": length}

    def candidates(self, memory: Memory, decode: NatDecode) -> tuple[Tensor, int]:
        """Lengths to try, [batch, K], and a width that holds them."""
        lengths = self.length.likeliest(memory, decode.length_beam)
        return lengths, longest(lengths, self.shape.length_limit(memory.real.shape[1]))

    def start(self, source: Tensor, decode: NatDecode) -> State:
        memory = self.encode(source)
        lengths, width = self.candidates(memory, decode)
        visible = within(lengths.flatten(), width)[:, None]
        hidden = self.decoder(self.inputs(source, lengths, width), visible, memory)
        words = interior(lengths, width)  # [batch, K, width]
        compared = decode.length_beam > 1
        scores, tokens = self.embedding.best(hidden.unflatten(0, lengths.shape), words, compared)
        return {"tokens": best_candidate(tokens, scores, words)}

    def finish(self, state: State, decode: NatDecode) -> list[list[int]]:
        rows = super().finish(state, decode)
        return list(map(without_repeats, rows)) if decode.merge_repeats else rows


def best_candidate(tokens: Tensor, scores: Tensor, words: Tensor) -> Tensor:
    """[batch, K, width] -> [batch, width]. By the mean score: a sum would favour short outputs."""
    if tokens.shape[1] == 1:
        return tokens.where(words, PAD)[:, 0]
    best = (scores.where(words, 0).sum(-1) / words.sum(-1)).argmax(1)
    return tokens.where(words, PAD)[torch.arange(len(best), device=best.device), best]
