"""Another method's best few translations, reranked by one teacher-forced pass of an AT."""

from dataclasses import dataclass, fields
from typing import Any

from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, PAD
from natlab.errors import at_most, between
from natlab.methods.at import At
from natlab.methods.base import Assembly, Candidate, Method, State
from natlab.methods.dat import Dat
from natlab.ops.dag import dag_log_likelihood
from natlab.parts.transformer import Memory
from natlab.search.base import as_targets, distinct, without_repeats
from natlab.search.repeats import count_repeats
from natlab.search.walk import CHOICES, WalkDecode, beams, walk

type Strings = list[list[list[int]]]  # for each sentence equally many, from BOS to EOS
WIDEST_BEAM = 64


@dataclass(frozen=True, kw_only=True)
class RerankDecode:
    candidates: int = 8  # lengths, fertilities or strings of a beam; DAT adds its lookahead path
    beam: int = 200  # of a DAT
    iterations: int = 10  # of a draft that takes several passes
    merge_repeats: bool = True  # before the AT reads a string; CTC has no such step
    repeat_penalty: float = 2.0  # in the reranking, and in a DAT's beam
    weight: float = 0.7  # the AT's share of the log-probability; the draft has the rest
    length_penalty: float = 1.0  # candidates rank by their score / length ** this

    def __post_init__(self) -> None:
        between(self, candidates=(1, 128), weight=(0, 1))
        if self.iterations < 1:
            raise ValueError("iterations must be at least 1")
        at_most(self, iterations=4096)
        self.search()

    def search(self) -> WalkDecode:
        return WalkDecode(
            search="beam",
            beam=self.beam,
            repeat_penalty=self.repeat_penalty,
            merge_repeats=self.merge_repeats,
        )

    def of(self, draft: Method) -> Any:
        """The `decode` of a draft other than a DAT. It takes those of these keys that it has."""
        values = {
            "length_beam": self.candidates,
            "candidates": self.candidates,
            "beam": min(self.candidates, WIDEST_BEAM),
            "iterations": self.iterations,
            "merge_repeats": self.merge_repeats,
        }
        own = (field.name for field in fields(draft.Decode))
        return draft.Decode(**{name: values[name] for name in own if name in values})

    def merged(self, string: list[int]) -> list[int]:
        return without_repeats(string) if self.merge_repeats else string


class Rerank(Assembly):
    Decode = RerankDecode
    needs = {"draft": Method, "judge": At}
    draft: Method
    judge: At

    @classmethod
    def accepts(cls, role: str, parent: type[Method]) -> bool:
        if role == "draft":
            listing = parent.has_candidates or issubclass(parent, Dat)
            return listing and not issubclass(parent, Assembly)
        return super().accepts(role, parent)

    @property
    def search_is_capturable(self) -> bool:
        return self.capturable and self.draft.search_is_capturable

    def start(self, source: Tensor, decode: RerankDecode) -> State:
        if isinstance(self.draft, Dat):
            state = self.draft.readable(self.draft.open(source, CHOICES))
            state["walked"] = walk(self.draft, state, WalkDecode())
        else:
            state = self.draft.start_candidates(source, decode.of(self.draft))
        return state | {"source": source, "judged": self.judge.encode(source).states}

    def step(self, state: State, decode: RerankDecode, horizon: int) -> State:
        return state | self.draft.step(state, decode.of(self.draft), horizon)

    def finish(self, state: State, decode: RerankDecode) -> list[list[int]]:
        strings, scores = self.ranked(state, decode)
        return [row[n][1:-1] for row, n in zip(strings, scores.argmax(1).tolist(), strict=True)]

    def draft_of(self, state: State, decode: RerankDecode) -> list[list[int]]:
        return self.draft.draft_of(state, decode.of(self.draft))

    def candidates(self, state: State, decode: RerankDecode, count: int) -> list[list[Candidate]]:
        """In the order of their combined scores, each with the judge's log-probability."""
        strings, scores, judged = self.scored(state, decode)
        orders = scores.argsort(dim=1, descending=True, stable=True).tolist()
        return [
            distinct(((row[n], own[n]) for n in order), count, merge=False)
            for row, own, order in zip(strings, judged.tolist(), orders, strict=True)
        ]

    def ranked(self, state: State, decode: RerankDecode) -> tuple[Strings, Tensor]:
        """The candidates, and their scores, [batch, candidates]."""
        return self.scored(state, decode)[:2]

    def scored(self, state: State, decode: RerankDecode) -> tuple[Strings, Tensor, Tensor]:
        """As `ranked`, and then the judge's log-probabilities alone."""
        if isinstance(self.draft, Dat):
            strings, drafted = _from_graph(self.draft, state, decode)
        else:
            found = self.draft.candidates(state, decode.of(self.draft), decode.candidates)
            # A sentence that is not done may have none. Its result is not used.
            rows = _evened([list(row) or [([], 0.0)] for row in found])
            strings = [[[BOS, *ids, EOS] for ids, _ in row] for row in rows]
            drafted = [[score for _, score in row] for row in rows]

        source, target = state["source"], _padded(strings, state["source"]).flatten(0, 1)
        real = target[:, 1:] != PAD
        hidden = self.judge.forced(self._memory(state), target[:, :-1])
        losses = self.judge.embedding.cross_entropy(hidden, target[:, 1:], real, 0)
        judged = -losses.where(real, 0).sum(1).view(len(source), -1)
        allowed = [count_repeats([t for t in row if t != PAD]) for row in source.tolist()]
        excess = [
            [max(count_repeats(string) - free, 0) for string in row]
            for row, free in zip(strings, allowed, strict=True)
        ]
        total = judged.new_tensor(drafted).lerp(judged, decode.weight)
        total = total - decode.repeat_penalty * judged.new_tensor(excess)
        lengths = real.sum(1).to(total.dtype).view_as(total)
        return strings, total / lengths**decode.length_penalty, judged

    def _memory(self, state: State) -> Memory:
        real = state["source"] != PAD
        return Memory(state["judged"], real if self.judge.shape.source_bos else real[:, 1:])


def _from_graph(dat: Dat, graph: State, decode: RerankDecode) -> tuple[Strings, list[list[float]]]:
    """The best of the beam and the lookahead path, each scored over all the paths that spell it."""
    different = []
    found = beams(graph, decode.search(), decode.candidates)
    for beam, walked in zip(found, graph["walked"].tolist(), strict=True):
        strings = [*(tokens for tokens, _ in beam), [t for t in walked if t != PAD]]
        merged = {tuple(decode.merged(string)): string for string in reversed(strings)}
        different.append([string for string in strings if string in merged.values()])
    spelt = _evened(different)
    paths = _padded(spelt, graph["source"])  # [batch, candidates, time]
    emissions = dat.emitted(graph, paths.flatten(1)).unflatten(1, paths.shape[1:])
    scores = dag_log_likelihood(
        emissions.flatten(0, 1).mT,
        graph["links"].repeat_interleave(paths.shape[1], 0),
        graph["vertices"].repeat_interleave(paths.shape[1]),
        (paths != PAD).sum(2).flatten(),
    )
    return [list(map(decode.merged, row)) for row in spelt], scores.view(paths.shape[:2]).tolist()


def _evened(rows: list[list[Any]]) -> list[list[Any]]:
    """Short rows repeat their first."""
    width = max(map(len, rows))
    return [row + row[:1] * (width - len(row)) for row in rows]


def _padded(strings: Strings, like: Tensor) -> Tensor:  # [batch, candidates, time]
    return as_targets([[string[1:-1] for string in row] for row in strings], like.device)
