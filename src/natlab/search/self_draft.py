"""Greedy search in fewer passes: the AT's head drafts a chain of tokens, and the AT checks it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from natlab.networks.base import State, pack_keys, unpack_keys
from natlab.networks.headed import Headed
from natlab.ops.select import take_rows
from natlab.search.base import Search
from natlab.search.verifying import VerifyDecode, passes_taken, start_verifying, verify


@dataclass(frozen=True, kw_only=True)
class SelfDraftDecode(VerifyDecode):
    draft_length: int = 5  # a CPU multiplies six rows about as soon as five


class SelfDraft(Search[Headed]):
    Decode = SelfDraftDecode

    def start(self, network: Headed, source: Tensor, decode: SelfDraftDecode) -> State:
        memory = network.encode(source)
        return {
            **start_verifying(network, memory, decode),
            **pack_keys("head", [network.head.read(memory.states)]),
            "hidden": torch.zeros_like(memory.states[:, :1]),  # the state that predicted "last"
        }

    def propose(self, network: Headed, state: State, length: int) -> Tensor:  # [batch, length]
        context = network.head_context(unpack_keys("head", state)[0], state["real"])
        hidden, tokens = state["hidden"], [state["last"][:, None]]
        for _ in range(length):
            hidden = network.head(hidden, network.embedding(tokens[-1]), context)
            tokens.append(network.head.likeliest(hidden))
        return torch.cat(tokens[1:], 1)

    def step(self, network: Headed, state: State, decode: SelfDraftDecode, horizon: int) -> State:
        verdict = verify(network, state, self.propose(network, state, decode.draft_length), decode)
        return state | verdict.changes | {"hidden": take_rows(verdict.hidden, verdict.accepted)}

    def details(
        self, network: Headed, state: State, decode: SelfDraftDecode
    ) -> list[dict[str, Any]]:
        return passes_taken(state)
