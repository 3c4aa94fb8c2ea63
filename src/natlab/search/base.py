"""What a search is."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any, ClassVar, Generic, TypeVar

from torch import Tensor

from natlab.data.vocabulary import FIRST_WORD
from natlab.networks.base import Component, Network, NoOptions, State

N = TypeVar("N", bound=Network)


class Search(Component, Generic[N]):
    """It has no weights, and all that it remembers is in the state."""

    Decode: ClassVar[type[Any]] = NoOptions  # the study's `decode`
    quick_decode: ClassVar[Mapping[str, Any]] = {}  # the search that validation uses
    no_details: ClassVar[Mapping[str, Any]] = {}  # the `decode` that turns off work for `details`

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


def without_repeats(tokens: list[int]) -> list[int]:
    return [token for token, _ in groupby(tokens)]
