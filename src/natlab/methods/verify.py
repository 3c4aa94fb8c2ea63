"""Draft and verify: a NAT writes ahead, and the AT keeps what it would have written itself."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, PAD
from natlab.methods.at import At
from natlab.methods.base import Assembly, Drafter, State
from natlab.networks.base import pack_keys, unpack_keys
from natlab.ops.shapes import longest, rounds


@dataclass(frozen=True, kw_only=True)
class VerifyDecode:
    draft_length: int = 16  # tokens checked in one pass
    top: int = 1  # above 1, a draft token among so many of the AT's best is accepted too,
    margin: float = 1.0  # if it is within so many nats of the best

    def __post_init__(self) -> None:
        for name in ("draft_length", "top"):
            if not 1 <= getattr(self, name) <= 256:
                raise ValueError(f"{name} must be between 1 and 256")
        if self.margin < 0:
            raise ValueError("margin cannot be negative")
        if self.top == 1 and self.margin != VerifyDecode.margin:
            raise ValueError("margin has no effect on exact verification. Set top too")


class Verify(Assembly):
    Decode = VerifyDecode
    needs = {"draft": Drafter, "judge": At}
    draft: Drafter
    judge: At

    def start(self, source: Tensor, decode: VerifyDecode) -> State:
        memory, decoder = self.judge.encode(source), self.judge.decoder
        limit = self.judge.shape.length_limit
        room, zeros = limit(source.shape[1]) + decode.draft_length, source[:, 0] * 0
        return {
            **self.draft.lattice(source, decode.draft_length),
            **pack_keys("cache", decoder.empty_cache(len(source), room)),
            **pack_keys("source", decoder.read(memory)),
            "real": memory.real,
            "limits": limit(memory.real.sum(1)),
            "tokens": source.new_full((len(source), room), PAD),
            "written": zeros,
            "passes": zeros.clone(),
            "last": zeros + BOS,
            "done": zeros.bool(),
        }

    def step(self, state: State, decode: VerifyDecode, horizon: int) -> State:
        draft = self.draft.propose(state, state["last"], decode.draft_length)
        draft = draft[:, : rounds((draft != PAD).sum(1), decode.draft_length)]
        read = torch.cat([state["last"][:, None], draft], 1)  # [batch, new]
        index = torch.arange(read.shape[1], device=read.device)
        places, going = state["written"][:, None] + index, ~state["done"]
        scores, ids = self._check(state, read, places, decode.top)

        # The rules of the AT's own greedy search: at least one word, and EOS wins a tie.
        ends = (scores[..., -1] >= scores[..., 0]) & (places > 0)
        ends |= (places + 1 >= state["limits"][:, None]) | state["done"][:, None]
        draft = F.pad(draft, (0, 1), value=PAD)
        near = scores[..., :-1] >= scores[..., :1] - decode.margin
        agrees = ((ids == draft[..., None]) & near).any(-1) & ~ends
        accepted = ((~agrees).cumsum(1) == 0).sum(1, keepdim=True)
        new = draft.where(agrees, ids[..., 0])  # the accepted tokens, then the AT's own
        done = ends.gather(1, accepted)[:, 0]
        counts = accepted[:, 0] + ~done
        # The cache is not cropped: the next pass overwrites the rejected places.
        return (
            state
            | self.draft.advance(state, read[:, 0], new, counts * ~done)
            | {
                "tokens": state["tokens"].scatter(
                    1, places, new.where(index < counts[:, None], PAD)
                ),
                "written": state["written"] + counts,
                "passes": state["passes"] + going,
                "last": new.gather(1, accepted)[:, 0],
                "done": done,
            }
        )

    def _check(self, state: State, read: Tensor, places: Tensor, top: int) -> tuple[Tensor, Tensor]:
        """One AT pass. After each token: logits of the `top` best words and of EOS; the words."""
        seen = longest(places + 1, state["tokens"].shape[1])
        hidden = self.judge.decoder.step(
            self.judge.embedding(read),
            places,
            places,
            torch.arange(seen, device=read.device) <= places[..., None],
            unpack_keys("cache", state),
            unpack_keys("source", state),
            state["real"],
        )
        wanted = (read != PAD) & ~state["done"][:, None]
        return self.judge.embedding.likeliest(hidden, wanted, top, EOS, normalised=False)

    def details(self, state: State, decode: VerifyDecode) -> list[dict[str, Any]]:
        rows = zip(state["passes"].tolist(), state["written"].tolist(), strict=True)
        return [{"at_passes": passes, "output_tokens": words + 1} for passes, words in rows]
