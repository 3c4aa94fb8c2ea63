"""Blocks from left to right, each filled in a few passes, surest tokens first."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from natlab.data.vocabulary import EOS, MASK
from natlab.errors import between
from natlab.networks.base import State
from natlab.networks.blockwise import Blockwise
from natlab.ops.select import lowest, take_rows
from natlab.ops.shapes import within
from natlab.search.base import Search


@dataclass(frozen=True, kw_only=True)
class BlockDecode:
    iterations: int = 4  # the most passes over one block
    threshold: float = 0.7  # a token likelier than this never waits for a later pass

    def __post_init__(self) -> None:
        between(self, iterations=(1, 4096))
        if not 0 < self.threshold <= 1:
            raise ValueError("threshold must be above 0 and at most 1")


class BlockByBlock(Search[Blockwise]):
    Decode = BlockDecode

    def start(self, network: Blockwise, source: Tensor, decode: BlockDecode) -> State:
        memory, limit = network.encode(source), network.shape.length_limit
        lengths, room = memory.real.sum(1), limit(source.shape[1]) + 2 * network.options.block
        zeros = lengths * 0
        return {
            **network.caches(memory, 1, room),
            "tokens": torch.where(within(limit(lengths) - 1, room), MASK, EOS),
            "first": zeros,  # the place at which the open block begins
            "turn": zeros.clone(),  # passes over that block so far
            "passes": zeros.clone(),
            "done": zeros.bool(),
        }

    def states(self, network: Blockwise, state: State) -> Tensor:  # [batch, block, dim]
        """Those of the open block. The block before it is read again, which puts its finished
        tokens in the cache at no cost in passes. The first block has the second for company."""
        size, first = network.options.block, state["first"][:, None]
        index, begin = torch.arange(2 * size, device=first.device), (first - size).clamp_min(0)
        places, ends = begin + index, begin + torch.where(index < size, size, 2 * size)
        hidden = network.states_at(state, state["tokens"].gather(1, places), places, ends)
        return take_rows(hidden, first - begin + index[:size])

    def step(self, network: Blockwise, state: State, decode: BlockDecode, horizon: int) -> State:
        size, turn = network.options.block, state["turn"] + 1
        places = state["first"][:, None] + torch.arange(size, device=turn.device)
        block = state["tokens"].gather(1, places)
        masked = block == MASK
        scores, ids = network.embedding.likeliest(self.states(network, state), masked, 1, EOS)
        ends = (scores[..., 1] >= scores[..., 0]) & (places > 0)  # there is at least one word
        scores, ids = scores[..., 1].where(ends, scores[..., 0]), ids[..., 0].masked_fill(ends, EOS)

        # The masks that are left are shared evenly among the passes that are left.
        left = (decode.iterations + 1 - turn).clamp_min(1)
        chosen = lowest(-scores, masked, (masked.sum(1) + left - 1) // left)
        block = ids.where(chosen | masked & (scores > math.log(decode.threshold)), block)
        ended = (block == EOS).cumsum(1) > 0
        block = block.masked_fill(ended, EOS)
        full = (block != MASK).all(1)
        done = full & ended[:, -1]
        return state | {
            "tokens": state["tokens"].scatter(1, places, block),
            "first": state["first"] + size * (full & ~done),
            "turn": turn * ~full,
            "passes": state["passes"] + ~state["done"],
            "done": done,
        }

    def draft(self, network: Blockwise, state: State, decode: BlockDecode) -> list[list[int]]:
        """The blocks that a pass has reached."""
        reached = state["first"] + network.options.block * ((state["turn"] > 0) | state["done"])
        tokens = state["tokens"].where(within(reached, state["tokens"].shape[1]), EOS)
        return super().draft(network, {"tokens": tokens}, decode)

    def details(
        self, network: Blockwise, state: State, decode: BlockDecode
    ) -> list[dict[str, Any]]:
        return [{"passes": passes} for passes in state["passes"].tolist()]
