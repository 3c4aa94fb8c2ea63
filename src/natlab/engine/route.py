"""How a search runs: in plain PyTorch, as CUDA graphs, or compiled for the CPU."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from torch import Tensor

from natlab.engine.bound import BoundSearch
from natlab.engine.capture import Captured
from natlab.engine.compiled.graphs import LARGE, NotExportable
from natlab.engine.device import PLAIN, Runtime, is_prepared, precision_of
from natlab.engine.recording import MOST_GRAPHS
from natlab.methods.base import State

if TYPE_CHECKING:
    from natlab.engine.compiled.session import Sessions

log = logging.getLogger(__name__)
COMPILED = "ONNX Runtime"


class Route:
    """`name`, `start` and `step` are those of the route that the coming batch takes."""

    label: str | None  # where the runtime's own name will not do
    start: Callable[[Tensor], State]
    step: Callable[..., State]

    def __init__(self, search: BoundSearch, runtime: Runtime) -> None:
        self.search, self.runtime = search, runtime
        graphs = runtime.graphs if search.model.search_is_capturable else None
        capture = graphs, MOST_GRAPHS, next(search.parameters()).dtype
        start = Captured(lambda given: search.start(given["source"]), *capture)
        self.plain = (
            None if search.model.search_is_capturable else PLAIN,
            lambda source: start({"source": source}),
            Captured(search.step, *capture, in_place=True),
        )
        self.label, self.start, self.step = self.plain
        self.sessions: Sessions | None = None
        self.int8 = precision_of(search.model) == "int8"
        self.large = search.size >= LARGE
        # Sentences until compiling pays; None once that is settled.
        compilable = is_prepared(search.model) and search.model.search_is_capturable
        self.patience = runtime.compile_after if compilable else None

    @property
    def name(self) -> str:
        return self.label or self.runtime.route()

    def _pays(self, rows: int) -> bool:
        """In fp32, PyTorch's large products are the quicker, unless they have very few rows."""
        return self.int8 or not self.large or (rows == 1 and self.search.model.autoregressive)

    def expect(self, sentences: int, batch_size: int = 1) -> None:
        """Say how much work comes next. The search is compiled once there has been enough."""
        if self.patience is None or not sentences or not self._pays(min(sentences, batch_size)):
            return
        self.patience -= sentences
        try:
            from natlab.engine.compiled.cache import graphs_of, is_cached
            from natlab.engine.compiled.session import Sessions

            # The two routes round to int8 differently, so there a translation would depend on
            # how many came before it.
            if self.patience >= 0 and not self.int8 and not is_cached(self.search):
                return
            graphs = graphs_of(self.search, apart=self.runtime.guest)
            self.sessions = Sessions(graphs, self.search, self.int8)
            self.choose(1, 1)
        except (NotExportable, ImportError) as refusal:
            self.give_up(refusal)
        self.patience = None

    def choose(self, rows: int, width: int) -> int:
        """Take the quicker route for so many sources. Returns how many to search together."""
        if self.sessions and self._pays(rows):
            self.label, self.start, self.step = COMPILED, self.sessions.start, self.sessions.step
            return min(rows, self.sessions.most_rows(width))
        if self.label == COMPILED:
            self.label, self.start, self.step = self.plain
        return rows

    def give_up(self, reason: Exception) -> None:
        _, self.start, self.step = self.plain
        self.label, self.sessions = f"{PLAIN} (not compiled: {reason})", None
        log.warning(f"This search cannot be compiled, so it runs in PyTorch: {reason}")
