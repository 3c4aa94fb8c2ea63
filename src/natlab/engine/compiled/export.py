"""From a search to ONNX graphs, by PyTorch's exporter. The graphs take the weights as inputs, so
one export serves every model of the same design."""

import sys
from typing import Any

import onnx
import torch
from onnxscript import ir
from torch import nn
from torch.export import Dim

from natlab.engine.bound import BoundSearch
from natlab.engine.compiled.examples import Example, made_up, search_whole, widest
from natlab.engine.compiled.graphs import GIVEN, HORIZON, NEXT, WEIGHT, NotExportable, OnnxGraphs
from natlab.engine.compiled.operators import OPERATORS
from natlab.engine.compiled.session import Sessions
from natlab.engine.compiled.tracing import cause_of, quietly, tracing
from natlab.methods.base import State

# Of each tensor's axis that varies, in two examples.
type Sizes = dict[tuple[str, int], tuple[int, int]]


class _Call(nn.Module):
    """`start`, or given a horizon `step`. A step gives only the tensors that it changes."""

    def __init__(self, search: BoundSearch, sizes: Sizes) -> None:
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
def export_search(search: BoundSearch) -> OnnxGraphs:
    # They differ in both sizes, and no size of theirs is likely to equal another by chance.
    long, short = Example(search, 3, 19), Example(search, 2, 7)
    try:
        with tracing(search):
            models = [_export(search, {"source": long.source}, {"source": short.source}, None)]
            if "done" in long.state:
                models.append(_export(search, long.state, short.state, 5))
        graphs = OnnxGraphs(models, widest(long, short))
        _check(search, Sessions(graphs, search, int8=False))
    except (MemoryError, OSError, ImportError):  # these say nothing about the method
        raise
    except Exception as error:  # the exporter raises many kinds, none of them documented
        raise NotExportable(cause_of(error, search)) from error
    return graphs


def warm_up() -> None:
    """Load the exporter, which takes seconds and puts off much of it until its first use."""
    with quietly():
        layer, sizes = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2)), ({0: Dim.DYNAMIC},)
        torch.onnx.export(layer.eval(), (torch.ones(3, 2),), dynamic_shapes=sizes, opset_version=24)


def _check(search: BoundSearch, sessions: Sessions) -> None:
    """The graphs must translate as PyTorch does, at other sizes than they were exported with. A
    near-tie may fall the other way, so one sentence may differ."""
    differing = 0
    for source in (made_up(search, 1, 3), made_up(search, 5, 8)):
        both = (search_whole(route, search, source) for route in (search, sessions))
        differing += sum(ours != theirs for (ours, _), (theirs, _) in zip(*both, strict=True))
    if differing > 1:
        raise NotExportable("its graph does not give the translations that PyTorch does")


def _export(
    search: BoundSearch, given: State, other: State, horizon: int | None
) -> onnx.ModelProto:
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
        # ONNX drops such limits, and would run the graph on sizes that it does not hold for.
        if str(symbol).startswith("s") and (allowed.lower > 3 or allowed.upper < sys.maxsize - 1):
            raise NotExportable("it holds only for some sizes of batch or sentence")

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
