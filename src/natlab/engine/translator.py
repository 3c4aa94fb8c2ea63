"""What translating, distilling, tuning and timing ask of a system, whoever made its model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Protocol, Self

from natlab.data.codec import Languages
from natlab.engine.device import Runtime
from natlab.methods.base import Candidate

AHEAD = 10_000  # lines
type Sources = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Translation:
    text: str
    details: list[dict[str, Any]]  # the method's, for each part of the line


class Translator(Protocol):
    """A model with one choice of search options. Raw text in, text out, one line for one line."""

    languages: Languages
    runtime: Runtime
    limit: int  # the most pieces in a source

    @property
    def batch_size(self) -> int:
        """The most sentences in a batch. It falls if memory runs out."""

    @batch_size.setter
    def batch_size(self, size: int) -> None: ...

    def using(self, decode: Mapping[str, Any]) -> Self:
        """The same model with other search options."""

    def text_only(self) -> Self:
        """The same translations, without the work that only `details` need."""
        return self

    def __call__(self, lines: Iterable[str], ahead: int = AHEAD) -> Iterator[Translation]:
        """`ahead` lines are read, sorted by length and translated before any is given back."""
        rest = iter(lines)
        return chain.from_iterable(self.batches(iter(lambda: list(islice(rest, ahead)), [])))

    def batches(self, batches: Iterable[list[str]]) -> Iterator[list[Translation]]: ...

    # `inspecting.py` needs these five. Each raises UserError where the model cannot do it.

    def candidates(self, sources: Sources, count: int) -> list[list[Candidate]]:
        """At most `count` for each source, of which the first is its translation."""

    def text(self, parts: Sources) -> str:
        """One line, from the target ids of each of its parts."""

    def target(self, line: str, number: int) -> list[int]:
        """The ids of a target line, which an error calls by its `number`."""

    def scores(self, sources: Sources, targets: Sources) -> list[float]: ...

    def drafts(self, source: Sequence[int]) -> list[str]: ...

    # Timing leaves the tokeniser out: it goes from source ids to target ids.

    def sources(self, line: str) -> list[list[int]]:
        """The ids of each part of a line. A blank line has none, and an overlong one several."""

    def search(self, sources: Sources) -> object:
        """When it returns, the device has finished."""

    def warm_up(self, blocks: Sequence[Sources]) -> None:
        """Do whatever would slow a first search of these."""

    def route(self) -> str:
        """What ran the latest search."""

    def precision(self) -> str: ...
