"""The conditional masked language model, with mask-predict (Ghazvininejad et al., 2019)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from natlab.data.vocabulary import MASK, PAD
from natlab.errors import at_most
from natlab.methods.base import Batch, State, pack_keys, unpack_keys
from natlab.methods.nat import Nat, NatDecode, NatOptions, best_candidate
from natlab.ops.select import lowest
from natlab.ops.shapes import interior, precise
from natlab.parts.masks import all_masks
from natlab.parts.transformer import Memory
from natlab.search.mask_predict import fill_and_remask


@dataclass(frozen=True, kw_only=True)
class CmlmOptions(NatOptions):
    inputs: Literal["masks"] = "masks"


@dataclass(frozen=True, kw_only=True)
class CmlmDecode(NatDecode):
    iterations: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.iterations < 1:
            raise ValueError("iterations must be at least 1")
        at_most(self, iterations=4096)


class Cmlm(Nat):
    Options = CmlmOptions
    Decode = CmlmDecode
    quick_decode = {"length_beam": 1, "iterations": 4}

    def training_inputs(self, batch: Batch, memory: Memory) -> tuple[Tensor, Tensor]:
        words = interior(batch.lengths, batch.target.shape[1])
        count = (self.noise.uniform("count", (len(words),)) * words.sum(1)).long() + 1
        masked = lowest(self.noise.uniform("mask", words.shape), words, count)
        return self.embedding(batch.target.masked_fill(masked, MASK)), masked

    def start(self, source: Tensor, decode: NatDecode) -> State:
        memory = self.encode(source)
        lengths, width = self.candidates(memory, decode)
        drafts = all_masks(lengths, width)  # [batch, K, width]
        return {
            "drafts": drafts,
            "scores": precise(memory.states.new_zeros(drafts.shape)),
            "words": drafts == MASK,
            "tokens": drafts[:, 0].clone(),
            "iteration": lengths.new_zeros(()),
            "done": torch.zeros_like(lengths[:, 0], dtype=torch.bool),
            **memory._asdict(),
            **pack_keys("source", self.decoder.read(memory)),
        }

    def step(self, state: State, decode: CmlmDecode, horizon: int) -> State:
        drafts, words, iteration = state["drafts"], state["words"], state["iteration"] + 1
        rows, memory = drafts.flatten(0, 1), Memory(state["states"], state["real"])
        keys = unpack_keys("source", state)
        hidden = self.decoder(self.embedding(rows), (rows != PAD)[:, None], memory, keys)
        guess = self.embedding.best(hidden.unflatten(0, drafts.shape[:2]), drafts == MASK)
        drafts, scores = fill_and_remask(
            drafts, state["scores"], words, guess, iteration, decode.iterations
        )
        return state | {
            "drafts": drafts,
            "scores": scores,
            "tokens": best_candidate(drafts, scores, words),
            "iteration": iteration,
            # Not when two passes agree: a short sentence keeps its masks for several of them.
            "done": (drafts != MASK).flatten(1).all(1),
        }
