"""From a search to ONNX graphs, by PyTorch's exporter. The graphs take the weights as inputs, so
one export serves every model of the same design."""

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

import onnx
import torch
from onnxscript import ir
from torch import Tensor, nn
from torch.export import Dim

from natlab.engine.compiled.examples import Example, made_up, widest
from natlab.engine.compiled.graphs import GIVEN, HORIZON, NEXT, WEIGHT, Graphs, NotExportable
from natlab.engine.compiled.operators import OPERATORS
from natlab.engine.compiled.session import Sessions
from natlab.engine.search import Search
from natlab.methods.base import State

Sizes = dict[tuple[str, int], tuple[int, int]]  # of each tensor's axis that varies, in two examples


class _Call(nn.Module):
    """`start`, or given a horizon `step`. A step gives only the tensors that it changes."""

    def __init__(self, search: Search, sizes: Sizes) -> None:
        super().__init__()
        self.add_module(WEIGHT, search)
        self.sizes = sizes

    def forward(self, given: State, horizon: int | None) -> State:
        # Axes that are alike in both examples are one size. Saying so halves the export's time.
        first: dict[tuple[int, int], int] = {}
        for (name, axis), pair in self.sizes.items():
            size = given[name].shape[axis]
            torch._check(size == first.setdefault(pair, size))
        search = getattr(self, WEIGHT)
        if horizon is None:
            return search.start(given["source"])
        state = {name: tensor.clone() for name, tensor in given.items()}  # it may write in place
        before = {name: (tensor, tensor._version) for name, tensor in state.items()}
        return {
            name: tensor
            for name, tensor in search.step(dict(state), horizon).items()
            if tensor is not before[name][0] or tensor._version != before[name][1]
        }


@torch.no_grad()
def export_search(search: Search) -> Graphs:
    # They differ in both sizes, and no size of theirs is likely to equal another by chance.
    long, short = Example(search, 3, 11), Example(search, 2, 7)
    try:
        with _quietly(), _symbolic_len(search):
            models = [_export(search, {"source": long.source}, {"source": short.source}, None)]
            if "done" in long.state:
                models.append(_export(search, long.state, short.state, 5))
        graphs = Graphs(models, widest(long, short))
        _check(search, Sessions(graphs, search, int8=False))
    except (NotExportable, MemoryError):
        raise
    except Exception as error:  # the exporter raises many kinds, none of them documented
        raise NotExportable(_cause(error, search)) from error
    return graphs


def _check(search: Search, sessions: Sessions) -> None:
    """The graphs must begin as PyTorch does, at other sizes than they were exported with. A
    near-tie may fall the other way, so one sentence may differ."""
    differing = 0
    for rows, width in [(1, 3), (4, 6), (2, 13)]:
        source, found = made_up(search, rows, min(width, search.model.shape.max_length)), []
        for route in (search, sessions):
            state = route.start(source)
            for horizon in range(1, 5):
                going = "done" in state and not state["done"].all()
                state = route.step(state, horizon) if going else state
            found.append(search.model.finish(state, search.decode))
        differing += sum(ours != theirs for ours, theirs in zip(*found, strict=True))
    if differing > 1:
        raise NotExportable("its graph does not give the translations that PyTorch does")


def _export(search: Search, given: State, other: State, horizon: int | None) -> onnx.ModelProto:
    sizes = {
        (name, axis): pair
        for name, tensor in given.items()
        for axis, pair in enumerate(zip(tensor.shape, other[name].shape, strict=True))
        if pair[0] != pair[1]
    }
    axes = {name: {axis: Dim.DYNAMIC for key, axis in sizes if key == name} for name in given}
    given = {name: t.clone(memory_format=torch.contiguous_format) for name, t in given.items()}
    program = torch.export.export(
        _Call(search, sizes), (given, horizon), dynamic_shapes=(axes, horizon and Dim.DYNAMIC)
    )
    for symbol, allowed in program.range_constraints.items():
        # The graph would hold one side of the branch, and ONNX would take it for every size.
        if str(symbol).startswith("s") and (allowed.lower > 3 or allowed.upper < sys.maxsize - 1):
            raise NotExportable("it branches on the size of its batch or its sentences")

    exported = torch.onnx.export(
        program, opset_version=24, custom_translation_table=OPERATORS, optimize=False, verbose=False
    )
    assert exported is not None
    graph = exported.model.graph
    inputs = [GIVEN + name for name in given] + [HORIZON] if horizon else list(given)
    for name in [name for name in graph.initializers if name.startswith(f"{WEIGHT}.")]:
        if name in dict(program.named_parameters(), **dict(program.named_buffers())):
            graph.inputs.append(value := graph.initializers.pop(name))
            value.const_value = None
    for node in graph:  # the optimiser misses these where a size is a symbol
        if node.op_type in ("Reshape", "Expand") and _keeps_shape(node):
            node.op_type = "Identity"
            node.resize_inputs(1)
            node.attributes.clear()
    exported.optimize()
    for index, name in enumerate(program.call_spec.out_spec.context):
        value = graph.outputs[index]
        if value.producer() is None or value in graph.outputs[:index]:  # it has a name already
            graph.append(copy := ir.node("Identity", [value]))
            copy.outputs[0].type, copy.outputs[0].shape = value.type, value.shape
            graph.outputs[index] = copy.outputs[0]
        graph.outputs[index].name = NEXT + name
    for value, name in zip(graph.inputs[: len(inputs)], inputs, strict=True):
        value.name = name
    model = exported.model_proto
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.value_info):
        del part.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _keeps_shape(node: Any) -> bool:
    before, after = node.inputs[0].shape, node.outputs[0].shape
    return before is not None and not before.has_unknown_dim() and before == after


def _files(search: Search) -> dict[Any, Any]:
    """The modules, by file, whose code a search may run: natlab's, and the method's own."""
    names = {name for name in list(sys.modules) if name.startswith("natlab.")} - {__name__}
    return {sys.modules[name].__file__: sys.modules[name] for name in names | search.own_modules()}


def _length(sized: Sized) -> int:
    return sized.shape[0] if isinstance(sized, Tensor) else len(sized)


@contextmanager
def _symbolic_len(search: Search) -> Iterator[None]:
    """Python's `len` must give an int, which would fix the batch size to the example's."""
    modules = [m for m in _files(search).values() if "len" not in vars(m)]
    for module in modules:
        module.len = _length
    try:
        yield
    finally:
        for module in modules:
            del module.len


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns, logs and prints whole graphs, and spends a third of its time in
    collecting garbage."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        if gc.isenabled():
            stack.callback(gc.enable)
        gc.disable()
        yield


def _cause(error: BaseException, search: Search) -> str:
    """The innermost error in one line, with the last place in the method's code that it passed."""
    while error.__cause__:
        error = error.__cause__
    files = _files(search)
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files
    ]
    place = [f"{Path(frame.filename).name}, line {frame.lineno}: " for frame in frames[-1:]]
    return "".join(place) + (str(error).strip().partition("\n")[0][:200] or type(error).__name__)
