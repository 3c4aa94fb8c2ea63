"""Putting a model's weights into an exported graph, as they are or rounded to 8 bits."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from natlab.engine.bound import BoundSearch
from natlab.engine.compiled.graphs import GIVEN, WEIGHT
from natlab.ops.linear import has_vnni
from natlab.parts.dense import Linear
from natlab.parts.embedding import Embedding

type Arrays = dict[str, np.ndarray]
type Form = tuple[
    str, list[np.ndarray | None], dict[str, Any]
]  # operator, inputs before the bias, attributes
OWN = "com.microsoft"  # the domain of ONNX Runtime's own operators


def with_weights(
    graph: onnx.ModelProto, search: BoundSearch, int8: bool, alone: bool = False
) -> onnx.ModelProto:
    """`alone` says that the batch will be one sentence."""
    model = onnx.ModelProto()
    model.CopyFrom(graph)
    tensors = [
        *search.named_parameters(WEIGHT, remove_duplicate=False),
        *search.named_buffers(WEIGHT, remove_duplicate=False),
    ]
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors}
    if int8:
        modules = search.named_modules(prefix=WEIGHT)
        large = {f"{name}.weight" for name, m in modules if isinstance(m, Linear | Embedding)}
        arrays |= _to_int8(model, {name: arrays[name] for name in large}, alone)
    used = {name for node in model.graph.node for name in node.input}
    given = [value for value in model.graph.input if value.name not in arrays]
    model.graph.ClearField("input")
    model.graph.input.extend(given)
    model.graph.initializer.extend(
        numpy_helper.from_array(array, name) for name, array in arrays.items() if name in used
    )
    return model


def _to_int8(model: onnx.ModelProto, weights: Arrays, alone: bool) -> Arrays:
    """Make each product with one of the weights, and the bias after it, one node that rounds its
    input as it goes. Returns the new tensors that those nodes need."""
    graph = model.graph
    arrays: Arrays = {}
    shapes = {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in [*graph.input, *graph.value_info]
    } | {constant.name: list(constant.dims) for constant in graph.initializer}
    batch = shapes.get(GIVEN + "done", [None])[0]  # the symbol for its size
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    for name, weight in weights.items():
        turned = [node.output[0] for node in readers[name] if node.op_type == "Transpose"]
        products = [
            n for t in turned for n in readers[t] if n.op_type == "MatMul" and n.input[1] == t
        ]
        if not products:
            continue
        one_row = alone and all(set(shapes[n.input[0]][:-1]) <= {1, batch} for n in products)
        form = _for_one_row if one_row and weight.shape[1] % 32 == 0 else _for_many_rows
        operator, tensors, attributes = form(*_rounded(weight))
        names = ["" if tensor is None else f"{name}.{n}" for n, tensor in enumerate(tensors)]
        arrays |= {key: t for key, t in zip(names, tensors, strict=True) if t is not None}
        for product in products:
            last, *others = readers[product.output[0]] or [product]
            adds = last.op_type == "Add" and shapes.get(last.input[1]) == [len(weight)]
            last, bias = (last, [last.input[1]]) if adds and not others else (product, [])
            inputs = [product.input[0], *names, *bias]
            last.CopyFrom(helper.make_node(operator, inputs, last.output, domain=OWN, **attributes))
    if all(opset.domain != OWN for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid(OWN, 1))
    _drop_unused(graph)
    return arrays


def _rounded(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[out, in] -> the same in int8, and a scale for each output."""
    scales = np.maximum(np.abs(weight).max(1), 1e-12) / (127 if has_vnni() else 63)
    return np.rint(weight / scales[:, None]).astype(np.int8), scales


def _for_many_rows(weight: np.ndarray, scales: np.ndarray) -> Form:
    return "DynamicQuantizeMatMul", [weight.T, scales, None], {}


def _for_one_row(weight: np.ndarray, scales: np.ndarray) -> Form:
    """A third quicker for one row, and several times slower for many. It takes its weights in
    blocks, each with a scale, and 128 too high."""
    (outputs, inputs), block = weight.shape, math.gcd(weight.shape[1], 256)
    blocks = (weight.view(np.uint8) ^ 128).reshape(outputs, -1, block)
    sizes = {"K": inputs, "N": outputs, "bits": 8, "block_size": block, "accuracy_level": 4}
    return "MatMulNBits", [blocks, scales.repeat(inputs // block), None, None], sizes


def _drop_unused(graph: onnx.GraphProto) -> None:
    wanted = {value.name for value in graph.output}
    for index in reversed(range(len(graph.node))):
        if wanted.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            wanted.update(graph.node[index].input)
