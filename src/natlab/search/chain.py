"""Viterbi search over each position's likeliest tokens, at a few likely lengths."""

from torch import Tensor

from natlab.networks.base import State
from natlab.networks.chained import Chained
from natlab.ops.chain import best_path, log_partition
from natlab.ops.shapes import interior, is_exporting, within
from natlab.parts.transformer import Memory
from natlab.search.base import Candidate, Search, without_repeats
from natlab.search.one_pass import (
    LengthDecode,
    OnePass,
    best_candidate,
    ranked_candidates,
    with_chances,
)


class BestChain(Search[Chained]):
    """A compiled graph cannot hold Viterbi's loop over positions. It gives the lattice, and the
    loop waits for `finish` or `candidates`."""

    Decode = LengthDecode
    quick_decode = OnePass.quick_decode

    def start(self, network: Chained, source: Tensor, decode: LengthDecode) -> State:
        lattice = _lattice(network, source, network.encode(source), decode)
        return lattice if is_exporting() else _best(network, lattice)

    def finish(self, network: Chained, state: State, decode: LengthDecode) -> list[list[int]]:
        state = state if "tokens" in state else _best(network, state)
        rows = super().finish(network, state, decode)
        return list(map(without_repeats, rows)) if decode.merge_repeats else rows

    def start_candidates(self, network: Chained, source: Tensor, decode: LengthDecode) -> State:
        memory = network.encode(source)
        lattice = with_chances(network, memory, _lattice(network, source, memory, decode))
        return lattice if is_exporting() else lattice | _paths(network, lattice, scored=True)

    def candidates(
        self, network: Chained, state: State, decode: LengthDecode, count: int
    ) -> list[list[Candidate]]:
        state = state if "drafts" in state else state | _paths(network, state, scored=True)
        return ranked_candidates(state, count, decode.merge_repeats)


def _lattice(network: Chained, source: Tensor, memory: Memory, decode: LengthDecode) -> State:
    lengths, width = network.likeliest_lengths(memory, decode.length_beam)
    real = within(lengths.flatten(), width)
    hidden = network.decoder.parallel(network.inputs(source, lengths, width), real, memory)
    hidden, words = hidden.unflatten(0, lengths.shape), interior(lengths, width)
    logits, choices = network.embedding.likeliest(
        hidden, words, network.options.choices, normalised=False
    )  # [batch, K, width, choice]
    return {"logits": logits, "choices": choices, "lengths": lengths, "words": words}


def _paths(network: Chained, lattice: State, scored: bool) -> State:
    """The best path at each length. Its words share its score equally."""
    choices, lengths, words = lattice["choices"], lattice["lengths"], lattice["words"]
    chain = network.chain(lattice["logits"].flatten(0, 1), choices.flatten(0, 1), lengths.flatten())
    score, path = best_path(chain)
    tokens = choices.gather(3, path.view(*words.shape, 1))[..., 0]
    if scored:  # lengths are compared by log-probability, which needs the normaliser
        score = score - log_partition(chain)
    scores = (score.view_as(lengths) / (lengths - 2))[..., None].expand_as(words)
    return {"drafts": tokens, "scores": scores}


def _best(network: Chained, lattice: State) -> State:
    found = _paths(network, lattice, scored=lattice["lengths"].shape[1] > 1)
    return {"tokens": best_candidate(found["drafts"], found["scores"], lattice["words"])}
