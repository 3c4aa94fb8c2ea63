"""Left to right, one token a step: greedy or beam search."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import EOS
from natlab.errors import between
from natlab.networks.base import State
from natlab.networks.causal import Causal
from natlab.ops import shapes
from natlab.parts.transformer import Memory
from natlab.search.base import Candidate, Search, as_targets, distinct
from natlab.search.beam import advance_beam, keep_ended, start_beam
from natlab.search.greedy import advance_greedy, start_greedy


@dataclass(frozen=True, kw_only=True)
class StepwiseDecode:
    beam: int = 5  # 1 is greedy
    length_penalty: float = 1.0  # finished hypotheses rank by log p / length ** this

    def __post_init__(self) -> None:
        between(self, beam=(1, 256))


class Stepwise(Search[Causal]):
    Decode = StepwiseDecode
    quick_decode = {"beam": 1}

    def start(self, network: Causal, source: Tensor, decode: StepwiseDecode) -> State:
        return begin(network, network.encode(source), decode.beam)

    def step(self, network: Causal, state: State, decode: StepwiseDecode, horizon: int) -> State:
        return extend(network, state, network.next_states(state, horizon), decode.length_penalty)

    def draft(self, network: Causal, state: State, decode: StepwiseDecode) -> list[list[int]]:
        leading = {"tokens": state["history"][:, 0]} if decode.beam > 1 else state
        return super().draft(network, leading, decode)

    def start_candidates(self, network: Causal, source: Tensor, decode: StepwiseDecode) -> State:
        state = self.start(network, source, decode)
        return keep_ended(state) if decode.beam > 1 else state | {"sentence": source}

    def candidates(
        self, network: Causal, state: State, decode: StepwiseDecode, count: int
    ) -> list[list[Candidate]]:
        if decode.beam == 1:  # greedy search adds up no scores
            rows, source = self.finish(network, state, decode), state["sentence"]
            target = as_targets([[row] for row in rows], source.device)[:, 0]
            scores = network.likelihood(source, target).tolist()
            return [[Candidate(*pair)] for pair in zip(rows, scores, strict=True)]
        names = ("ended", "ended_scores", "ended_ranks")
        return [
            distinct(
                ((ids, p) for ids, p, rank in zip(*row, strict=True) if rank > -torch.inf),
                count,
                merge=False,
            )
            for row in zip(*(state[name].tolist() for name in names), strict=True)
        ]


def begin(network: Causal, memory: Memory, beam: int) -> State:
    limit = network.shape.length_limit
    limits, steps = limit(memory.real.sum(1)), limit(memory.real.shape[1])
    dtype = torch.promote_types(memory.states.dtype, torch.float32)
    state = start_beam(limits, steps, beam, dtype) if beam > 1 else start_greedy(limits, steps)
    return state | network.caches(memory, beam, steps)


def extend(network: Causal, state: State, hidden: Tensor, length_penalty: float) -> State:
    beam = state["last"].shape[1]
    if beam == 1:
        token = network.embedding.next_token(hidden[:, 0], ~state["done"], state["step"] > 0)
        return advance_greedy(state, token)
    wanted = None  # only where shapes may follow the data can rows be skipped
    if shapes.is_dynamic(hidden):
        wanted = ~state["done"][:, None] & (state["scores"] > -torch.inf)
    scores, ids = network.embedding.likeliest(hidden, wanted, beam, EOS)
    return advance_beam(state, scores, ids, length_penalty)
