"""A DAT's best few strings, reranked by one teacher-forced pass of an AT."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from natlab.data.vocabulary import PAD
from natlab.methods.at import At
from natlab.methods.base import Assembly, State
from natlab.methods.dat import Dat
from natlab.ops.dag import dag_log_likelihood
from natlab.parts.transformer import Memory
from natlab.search.base import without_repeats
from natlab.search.repeats import count_repeats
from natlab.search.walk import CHOICES, WalkDecode, beams, walk


@dataclass(frozen=True, kw_only=True)
class RerankDecode:
    candidates: int = 8  # from the beam; the lookahead path is one more
    beam: int = 200
    repeat_penalty: float = 2.0  # in the beam and in the reranking alike
    weight: float = 0.7  # the AT's share of the log-probability; the DAT has the rest
    length_penalty: float = 1.0  # candidates rank by their score / length ** this

    def __post_init__(self) -> None:
        if not 1 <= self.candidates <= 64:
            raise ValueError("candidates must be between 1 and 64")
        if not 0 <= self.weight <= 1:
            raise ValueError("weight must be between 0 and 1")
        self.search()

    def search(self) -> WalkDecode:
        return WalkDecode(search="beam", beam=self.beam, repeat_penalty=self.repeat_penalty)


class Rerank(Assembly):
    Decode = RerankDecode
    needs = {"draft": Dat, "judge": At}
    draft: Dat
    judge: At

    def start(self, source: Tensor, decode: RerankDecode) -> State:
        graph = self.draft.readable(self.draft.open(source, CHOICES))
        tokens = walk(self.draft, graph, WalkDecode())
        return graph | {"walked": tokens, "memory": self.judge.encode(source).states}

    def strings(self, state: State, decode: RerankDecode) -> list[list[list[int]]]:
        """For each sentence equally many strings, from BOS to EOS, that differ once merged."""
        found = beams(state, decode.search(), decode.candidates)
        distinct = []
        for beam, walked in zip(found, state["walked"].tolist(), strict=True):
            strings = [*(tokens for tokens, _ in beam), [t for t in walked if t != PAD]]
            merged = {tuple(without_repeats(string)): string for string in reversed(strings)}
            distinct.append([string for string in strings if string in merged.values()])
        width = max(map(len, distinct))
        return [strings + strings[:1] * (width - len(strings)) for strings in distinct]

    def scores(self, state: State, strings: list[list[list[int]]], decode: RerankDecode) -> Tensor:
        """[batch, candidates]"""
        source, count = state["source"], len(strings[0])
        spelt = [string for row in strings for string in row]
        merged = list(map(without_repeats, spelt))
        paths, target = (
            pad_sequence(list(map(torch.tensor, rows)), True, PAD).to(source.device)
            for rows in (spelt, merged)
        )
        real = target[:, 1:] != PAD
        hidden = self.judge.forced(Memory(state["memory"], source != PAD), target[:, :-1])
        judged = (
            -self.judge.embedding.cross_entropy(hidden, target[:, 1:], real, 0)
            .where(real, 0)
            .sum(1)
        )

        emissions = self.draft.emitted(state, paths.view(len(source), -1)).flatten(0, 1)
        drafted = dag_log_likelihood(
            emissions.unflatten(0, paths.shape).mT,
            state["links"].repeat_interleave(count, 0),
            state["vertices"].repeat_interleave(count),
            (paths != PAD).sum(1),
        )
        allowed = [count_repeats([t for t in row if t != PAD]) for row in source.tolist()]
        excess = [max(count_repeats(s) - allowed[n // count], 0) for n, s in enumerate(merged)]
        total = drafted.lerp(judged, decode.weight) - decode.repeat_penalty * judged.new_tensor(
            excess
        )
        return (total / real.sum(1).to(total.dtype) ** decode.length_penalty).view(-1, count)

    def finish(self, state: State, decode: RerankDecode) -> list[list[int]]:
        strings = self.strings(state, decode)
        best = self.scores(state, strings, decode).argmax(1).tolist()
        return [without_repeats(row[n])[1:-1] for row, n in zip(strings, best, strict=True)]
