"""Viterbi search over each position's likeliest tokens, at a few likely lengths."""

from typing import Any

from torch import Tensor

from natlab.networks.base import State
from natlab.networks.chained import Chained
from natlab.ops.chain import best_path, log_partition
from natlab.ops.shapes import interior, is_exporting, within
from natlab.parts.transformer import Memory
from natlab.search.one_pass import LengthDecode, OnePass, best_candidate


class BestChain(OnePass):
    has_candidates = True

    def lattice(
        self, network: Chained, source: Tensor, memory: Memory, decode: LengthDecode
    ) -> State:
        lengths, width = network.likeliest_lengths(memory, decode.length_beam)
        real = within(lengths.flatten(), width)
        hidden = network.decoder.parallel(network.inputs(source, lengths, width), real, memory)
        hidden, words = hidden.unflatten(0, lengths.shape), interior(lengths, width)
        logits, choices = network.embedding.likeliest(
            hidden, words, network.options.choices, normalised=False
        )
        return {"logits": logits, "choices": choices, "lengths": lengths}

    def fill(
        self, network: Any, source: Tensor, memory: Memory, decode: LengthDecode, scored: bool
    ) -> State:
        return _paths(network, self.lattice(network, source, memory, decode), scored)

    def start(self, network: Chained, source: Tensor, decode: LengthDecode) -> State:  # type: ignore[override]
        lattice = self.lattice(network, source, network.encode(source), decode)
        # A compiled graph cannot hold Viterbi's loop over positions, which then waits for `finish`.
        return lattice if is_exporting() else _solved(network, lattice)

    def finish(self, network: Chained, state: State, decode: LengthDecode) -> list[list[int]]:  # type: ignore[override]
        state = state if "tokens" in state else _solved(network, state)
        return super().finish(network, state, decode)


def _solved(network: Chained, lattice: State) -> State:
    found = _paths(network, lattice, scored=lattice["lengths"].shape[1] > 1)
    return {"tokens": best_candidate(found["drafts"], found["scores"], found["words"])}


def _paths(network: Chained, lattice: State, scored: bool) -> State:
    choices, lengths = lattice["choices"], lattice["lengths"]  # [batch, K, width, choice]
    chain = network.chain(lattice["logits"].flatten(0, 1), choices.flatten(0, 1), lengths.flatten())
    score, path = best_path(chain)
    words = interior(lengths, choices.shape[2])
    tokens = choices.gather(3, path.view(*words.shape, 1))[..., 0]
    if scored:  # lengths are compared by log-probability, which needs the normaliser
        score = score - log_partition(chain)
    scores = (score.view_as(lengths) / (lengths - 2))[..., None].expand_as(words)
    return {"drafts": tokens, "scores": scores, "words": words}
