"""A decoder that reads the words so far and predicts the next."""

import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.networks.base import Network, State, pack_keys, unpack_keys
from natlab.ops.shapes import longest
from natlab.parts.length import length_limit
from natlab.parts.transformer import Decoder, Memory


class Cached(Network):
    """Its earlier tokens never see later ones, so a search can keep their keys."""

    def caches(self, memory: Memory, beam: int, steps: int) -> State:
        """What its passes need in a search's state."""
        return {
            **pack_keys("cache", self.decoder.empty_cache(len(memory.real) * beam, steps)),
            **pack_keys("source", self.decoder.read(memory)),
            "real": memory.real,
        }

    def states_at(
        self,
        state: State,  # with its `caches`, which are written in place
        tokens: Tensor,  # [batch, new]
        places: Tensor,  # [batch, new], consecutive
        ends: Tensor,  # [batch, new] each token sees the places before this one
    ) -> Tensor:  # [batch, new, dim]
        """One pass over a few tokens, wherever each sentence has got to."""
        cache = unpack_keys("cache", state)
        seen = torch.arange(longest(ends, cache[0][0].shape[2]), device=tokens.device)
        return self.decoder.step(
            self.embedding(tokens),
            places,
            places,
            seen < ends[..., None],
            cache,
            unpack_keys("source", state),
            state["real"],
        )


class Causal(Cached):
    def build_decoder(self) -> Decoder:
        return Decoder(self.shape, self.noise, length_limit(self.shape.max_length), words=True)

    def forced(
        self, memory: Memory, prefix: Tensor, alignments: list[Tensor] | None = None
    ) -> Tensor:  # [batch, time] from BOS on -> [batch, time, dim]: each predicts the next token
        return self.decoder(self.embedding(prefix), None, memory, alignments=alignments)

    def likelihood(self, source: Tensor, target: Tensor) -> Tensor:
        """[batch] log p of each target's words and its EOS."""
        hidden, real = self.forced(self.encode(source), target[:, :-1]), target[:, 1:] != PAD
        return -self.embedding.cross_entropy(hidden, target[:, 1:], real, 0).where(real, 0).sum(1)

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
