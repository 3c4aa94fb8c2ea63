"""Draft and verify: a NAT writes ahead, and the AT keeps what it would have written itself."""

from typing import Any

from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.methods.at import At
from natlab.methods.base import Assembly, Drafter, State
from natlab.ops.shapes import rounds
from natlab.search.verifying import VerifyDecode, passes_taken, start_verifying, verify


class Verify(Assembly):
    Decode = VerifyDecode
    needs = {"draft": Drafter, "judge": At}
    draft: Drafter
    judge: At

    def start(self, source: Tensor, decode: VerifyDecode) -> State:
        lattice = self.draft.lattice(source, decode.draft_length)
        return lattice | start_verifying(self.judge, self.judge.encode(source), decode)

    def step(self, state: State, decode: VerifyDecode, horizon: int) -> State:
        draft = self.draft.propose(state, state["last"], decode.draft_length)
        draft = draft[:, : rounds((draft != PAD).sum(1), decode.draft_length)]
        verdict = verify(self.judge, state, draft, decode)
        counts = verdict.counts * ~verdict.changes["done"]
        moved = self.draft.advance(state, state["last"], verdict.new, counts)
        return state | moved | verdict.changes

    def details(self, state: State, decode: VerifyDecode) -> list[dict[str, Any]]:
        return passes_taken(state)
