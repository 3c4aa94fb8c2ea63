"""What a search is."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, MASK, PAD
from natlab.networks.base import Component, Network, NoOptions, State


class Candidate(NamedTuple):
    ids: list[int]  # words, as `finish` gives them
    log_probability: float  # of the whole sentence, before any merging of repeats


class Search[N: Network](Component):
    """It has no weights, and all that it remembers is in the state."""

    Decode: ClassVar[type[Any]] = NoOptions  # the study's `decode`
    quick_decode: ClassVar[Mapping[str, Any]] = {}  # the search that validation uses
    no_details: ClassVar[Mapping[str, Any]] = {}  # the `decode` that turns off work for `details`
    has_candidates: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        own = vars(cls)
        if "has_candidates" not in own and own.keys() & {"start", "step", "finish", "candidates"}:
            cls.has_candidates = "candidates" in own  # a parent's would be of another search

    def start(self, network: N, source: Tensor, decode: Any) -> State:
        """With "done", [batch], in the state, `step` runs until all are done."""
        raise NotImplementedError

    def step(self, network: N, state: State, decode: Any, horizon: int) -> State:
        """Keep the state's keys and shapes. `horizon` is at least this step's number, from 1."""
        raise NotImplementedError

    def from_drafts(self, state: State, drafts: Tensor) -> State:
        """Optional: a started search that will edit these, [batch, time] with BOS and EOS."""
        raise NotImplementedError

    def finish(self, network: N, state: State, decode: Any) -> list[list[int]]:
        """Each sentence's word ids. It runs on the host, and special ids are left out."""
        return [[token for token in row if token >= FIRST_WORD] for row in state["tokens"].tolist()]

    def details(self, network: N, state: State, decode: Any) -> list[dict[str, Any]] | None:
        """Optional facts on each sentence, saved beside it. Numbers are averaged into the scores;
        ids under the key "tokens" are spelt out."""
        return None

    def draft(self, network: N, state: State, decode: Any) -> list[list[int]]:
        """What each sentence looks like between two steps: its words and its masks."""
        return [
            [t for t in row if t >= FIRST_WORD or t == MASK] for row in state["tokens"].tolist()
        ]

    def start_candidates(self, network: N, source: Tensor, decode: Any) -> State:
        """As `start`, but the state also keeps what `candidates` needs. The same `step` follows."""
        return self.start(network, source, decode)

    def candidates(
        self, network: N, state: State, decode: Any, count: int
    ) -> list[list[Candidate]]:
        """In place of `finish`: at most `count` different translations of each sentence, in the
        search's own order, so that the first is the one that `finish` gives."""
        raise NotImplementedError


def distinct(found: Iterable[tuple[list[int], float]], count: int, merge: bool) -> list[Candidate]:
    """The first `count` that differ in their words, after merging repeats if asked to."""
    first: dict[tuple[int, ...], Candidate] = {}
    for tokens, score in found:
        words = [token for token in tokens if token >= FIRST_WORD]
        words = without_repeats(words) if merge else words
        first.setdefault(tuple(words), Candidate(words, score))
    return list(first.values())[:count]


def as_targets(strings: list[list[list[int]]], device: torch.device) -> Tensor:
    """Each sentence's strings of words as [batch, string, time], with BOS, EOS and PAD. A
    sentence that has fewer than another repeats its first."""
    most, longest = max(map(len, strings)), max(len(one) for row in strings for one in row)
    rows = [row + row[:1] * (most - len(row)) for row in strings]
    return torch.tensor(
        [[[BOS, *one, EOS, *[PAD] * (longest - len(one))] for one in row] for row in rows],
        device=device,
    )


def without_repeats(tokens: list[int]) -> list[int]:
    return [token for token, _ in groupby(tokens)]
