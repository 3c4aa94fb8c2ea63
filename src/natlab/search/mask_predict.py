"""Mask-predict: fill every mask, mask the least sure words again, and repeat."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import MASK
from natlab.errors import at_most
from natlab.networks.base import State, memory_of, pack_keys, unpack_keys
from natlab.networks.parallel import Parallel
from natlab.ops.select import lowest
from natlab.ops.shapes import precise
from natlab.parts.masks import all_masks
from natlab.search.one_pass import LengthDecode, OnePass, best_candidate, with_chances


@dataclass(frozen=True, kw_only=True)
class MaskPredictDecode(LengthDecode):
    iterations: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.iterations < 1:
            raise ValueError("iterations must be at least 1")
        at_most(self, iterations=4096)


class MaskPredict(OnePass):
    Decode = MaskPredictDecode
    quick_decode = {"length_beam": 1, "iterations": 4}
    has_candidates = True  # a word's score is that of the last pass that predicted it

    def start(self, network: Parallel, source: Tensor, decode: LengthDecode) -> State:
        memory = network.encode(source)
        lengths, width = network.likeliest_lengths(memory, decode.length_beam)
        drafts = all_masks(lengths, width)  # [batch, K, width]
        return {
            "drafts": drafts,
            "scores": precise(memory.states.new_zeros(drafts.shape)),
            "words": drafts == MASK,
            "tokens": drafts[:, 0].clone(),
            "iteration": lengths.new_zeros(()),
            "done": torch.zeros_like(lengths[:, 0], dtype=torch.bool),
            **memory._asdict(),
            **pack_keys("source", network.decoder.read(memory)),
        }

    def start_candidates(self, network: Parallel, source: Tensor, decode: LengthDecode) -> State:
        state = self.start(network, source, decode)
        return with_chances(network, memory_of(state), state)

    def step(
        self, network: Parallel, state: State, decode: MaskPredictDecode, horizon: int
    ) -> State:
        state = state | {"iteration": state["iteration"] + 1}
        hidden = self.read(network, state, decode).unflatten(0, state["drafts"].shape[:2])
        state |= self.revise(network, state, hidden, decode)
        return state | {"tokens": best_candidate(state["drafts"], state["scores"], state["words"])}

    def read(self, network: Parallel, state: State, decode: MaskPredictDecode) -> Tensor:
        """One pass over the drafts: [batch * K, width, dim]"""
        memory = memory_of(state)
        return network.read(state["drafts"].flatten(0, 1), memory, unpack_keys("source", state))

    def revise(
        self, network: Parallel, state: State, hidden: Tensor, decode: MaskPredictDecode
    ) -> State:
        """The new "drafts", "scores" and "done", from that pass's [batch, K, width, dim]. A
        sentence that is done may be revised again, and must then stay as it is."""
        drafts, words, iteration = state["drafts"], state["words"], state["iteration"]
        guess = network.embedding.best(hidden, drafts == MASK)
        drafts, scores = fill_and_remask(
            drafts, state["scores"], words, guess, iteration, decode.iterations
        )
        # Not when two passes agree: a short sentence keeps its masks for several of them.
        return {"drafts": drafts, "scores": scores, "done": (drafts != MASK).flatten(1).all(1)}


def fill_and_remask(
    drafts: Tensor,  # [..., time] ids, with MASK where this pass predicted
    scores: Tensor,  # [..., time] each token's log-probability when it was predicted
    words: Tensor,  # [..., time] False at BOS, EOS and padding
    guess: tuple[Tensor, Tensor],  # this pass's log-probabilities and ids, [..., time]
    iteration: Tensor,  # scalar, from 1
    iterations: int,
) -> tuple[Tensor, Tensor]:  # drafts and scores
    masked = drafts == MASK
    scores, drafts = guess[0].where(masked, scores), guess[1].where(masked, drafts)
    count = words.sum(-1) * (iterations - iteration) // iterations
    return drafts.masked_fill(lowest(scores, words, count), MASK), scores
