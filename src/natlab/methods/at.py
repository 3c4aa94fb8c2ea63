"""The autoregressive Transformer (Vaswani et al., 2017)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import EOS, PAD
from natlab.methods.base import Batch, Method, State, pack_keys, unpack_keys
from natlab.ops import shapes
from natlab.parts.transformer import Memory
from natlab.search.beam import advance_beam, start_beam
from natlab.search.greedy import advance_greedy, start_greedy


@dataclass(frozen=True, kw_only=True)
class AtDecode:
    beam: int = 5  # 1 is greedy
    length_penalty: float = 1.0  # finished hypotheses rank by log p / length ** this

    def __post_init__(self) -> None:
        if not 1 <= self.beam <= 256:
            raise ValueError("beam must be between 1 and 256")


class At(Method):
    Decode = AtDecode
    quick_decode = {"beam": 1}
    autoregressive = True

    def forced(
        self, memory: Memory, prefix: Tensor, alignments: list[Tensor] | None = None
    ) -> Tensor:  # [batch, time] from BOS on -> [batch, time, dim]: each predicts the next token
        return self.decoder(self.embedding(prefix), None, memory, alignments=alignments)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        hidden = self.forced(self.encode(batch.source), batch.target[:, :-1])
        target = batch.target[:, 1:]
        losses = self.embedding.cross_entropy(hidden, target, target != PAD, batch.smoothing)
        return {"loss": batch.token_mean(losses)}

    def start(self, source: Tensor, decode: AtDecode) -> State:
        return self.begin(self.encode(source), decode.beam)

    def step(self, state: State, decode: AtDecode, horizon: int) -> State:
        return self.extend(state, self.next_states(state, horizon), decode.length_penalty)

    def begin(self, memory: Memory, beam: int) -> State:
        limit = self.shape.length_limit
        limits, steps = limit(memory.real.sum(1)), limit(memory.real.shape[1])
        dtype = torch.promote_types(memory.states.dtype, torch.float32)
        return {
            **(start_beam(limits, steps, beam, dtype) if beam > 1 else start_greedy(limits, steps)),
            **pack_keys("cache", self.decoder.empty_cache(len(memory.real) * beam, steps)),
            **pack_keys("source", self.decoder.read(memory)),
            "real": memory.real,
        }

    def next_states(
        self, state: State, horizon: int, alignments: list[Tensor] | None = None
    ) -> Tensor:  # [batch, beam, dim] that predict each hypothesis's next token
        return self.decoder.extend(
            self.embedding(state["last"]),
            state["step"],
            horizon,
            state.get("origins"),
            unpack_keys("cache", state),
            unpack_keys("source", state),
            state["real"],
            alignments,
        )

    def extend(self, state: State, hidden: Tensor, length_penalty: float) -> State:
        beam = state["last"].shape[1]
        if beam == 1:
            token = self.embedding.next_token(hidden[:, 0], ~state["done"], state["step"] > 0)
            return advance_greedy(state, token)
        wanted = None  # only where shapes may follow the data can rows be skipped
        if shapes.is_dynamic(hidden):
            wanted = ~state["done"][:, None] & (state["scores"] > -torch.inf)
        scores, ids = self.embedding.likeliest(hidden, wanted, beam, EOS)
        return advance_beam(state, scores, ids, length_penalty)
