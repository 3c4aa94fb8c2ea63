"""How a search runs: in plain PyTorch, as CUDA graphs, or compiled for the CPU."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from torch import Tensor

from natlab.engine.capture import Captured
from natlab.engine.compiled.graphs import NotExportable
from natlab.engine.device import Runtime, is_prepared, precision_of
from natlab.engine.search import Search
from natlab.methods.base import State

if TYPE_CHECKING:
    from natlab.engine.compiled.session import Sessions

log = logging.getLogger(__name__)
COMPILED, CAPTURED, PLAIN = "ONNX Runtime", "CUDA graphs", "PyTorch"


class Route:
    def __init__(self, search: Search, runtime: Runtime) -> None:
        self.search, self.runtime = search, runtime
        self._in_pytorch(CAPTURED if runtime.graphs else PLAIN)
        self.int8 = precision_of(search.model) == "int8"
        # Sentences until compiling pays; None once that is settled.
        self.patience = runtime.compile_after if is_prepared(search.model) else None

    def _in_pytorch(self, name: str) -> None:
        search, graphs = self.search, self.runtime.graphs
        start = Captured(lambda given: search.start(given["source"]), graphs)
        self.start: Callable[[Tensor], State] = lambda source: start({"source": source})
        self.step: Callable[..., State] = Captured(search.step, graphs, in_place=True)
        self.sessions: Sessions | None = None
        self.name = name

    def give_up(self, reason: Exception) -> None:
        self._in_pytorch(f"{PLAIN} (not compiled: {reason})")
        log.warning(f"This search cannot be compiled, so it runs in PyTorch: {reason}")

    def expect(self, sentences: int) -> None:
        """Say how much work comes next. The search is compiled once there has been enough."""
        if self.patience is None or not sentences:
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
            self.name, self.start, self.step = COMPILED, self.sessions.start, self.sessions.step
        except (NotExportable, ImportError) as refusal:
            self.give_up(refusal)
        self.patience = None

    def fitting(self, rows: int, width: int) -> int:
        """Of so many sources of this width, how many to search together."""
        return min(rows, self.sessions.most_rows(width)) if self.sessions else rows
