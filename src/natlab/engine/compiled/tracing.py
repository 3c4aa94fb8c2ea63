"""What Python must do differently while the exporter traces a search."""

import gc
import io
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator, Sized
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

from torch import SymBool, Tensor

from natlab.engine.bound import BoundSearch
from natlab.engine.compiled.graphs import NotExportable

TRACED = (
    "natlab.methods",
    "natlab.networks",
    "natlab.objectives",
    "natlab.search",
    "natlab.parts",
    "natlab.ops",
    "natlab.engine.bound",
)


def _modules(search: BoundSearch) -> dict[Any, Any]:
    """By file, those whose code a search may run: natlab's, and the method's own."""
    names = {name for name in list(sys.modules) if name.startswith(TRACED)} | search.own_modules()
    return {sys.modules[name].__file__: sys.modules[name] for name in names}


def _length(sized: Sized) -> int:
    return sized.shape[0] if isinstance(sized, Tensor) else len(sized)


@contextmanager
def tracing(search: BoundSearch) -> Iterator[None]:
    """It changes the whole process for a while, so no other thread may be at work."""
    modules, decide = _modules(search), SymBool.__bool__

    def no_branch(condition: SymBool) -> bool:
        """The graph would hold one side of the branch, and ONNX would take it for every size."""
        if sys._getframe(1).f_code.co_filename in modules:
            raise NotExportable("it branches on a value, or on the size of a batch or sentence")
        return decide(condition)

    with quietly(), ExitStack() as stack:
        stack.enter_context(patch.object(SymBool, "__bool__", no_branch))
        # Python's `len` must give an int, which would fix the batch size to the example's.
        for module in (module for module in modules.values() if "len" not in vars(module)):
            stack.enter_context(patch.object(module, "len", _length, create=True))
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter warns, logs, prints whole graphs, and makes much garbage."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        stack.callback(gc.enable)
        gc.disable()
        yield


def cause_of(error: BaseException, search: BoundSearch, meaning: str = "") -> str:
    """The innermost error in one line, or its `meaning`, with the last place in the method's code
    that it passed. A user's own code comes before natlab's."""
    while error.__cause__:
        error = error.__cause__
    files = _modules(search)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
    own = {sys.modules[name].__file__ for name in search.own_modules()}
    frames = [frame for frame in frames if frame.filename in own] or frames
    place = [f"{Path(frame.filename).name}, line {frame.lineno}: " for frame in frames[-1:]]
    said = str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return "".join(place) + (f"{meaning} ({said.rstrip('.')})" if meaning else said)
