"""Replaying any method's loss or search step as a CUDA graph."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from natlab.engine.recording import Graphs, Replay, Tensors
from natlab.ops.agreement import agree, reason_for, tolerance_of

type Run = Callable[[Tensors], Tensors]
type Layout = tuple[tuple[str, torch.Size, torch.dtype], ...]
ALIGNMENT = 512  # bytes, as CUDA's allocator gives
TOTAL = "(total)"  # the key of what a call added, among its results


def bucket(size: int, steps: int, smallest: int = 1) -> int:
    """Round up, so that each doubling of the size holds `steps` buckets."""
    unit = max((1 << (size - 1).bit_length()) // (2 * steps), smallest)
    return -(-size // unit) * unit


class _Arena:
    """Fixed addresses for tensors. Layouts overlap, as only one is in use at a time: a cache for
    each bucket would fill the card."""

    def __init__(self) -> None:
        self.memory = torch.empty(0)
        self.views: dict[Layout, Tensors] = {}

    def place(self, layout: Layout, device: torch.device) -> Tensors:
        if layout not in self.views:
            sizes = [shape.numel() * dtype.itemsize for _, shape, dtype in layout]
            spans = [(size // ALIGNMENT + 1) * ALIGNMENT for size in sizes]
            if sum(spans) > len(self.memory):  # older layouts keep the older memory alive
                size = max(sum(spans), 2 * len(self.memory))
                self.memory = torch.empty(size, dtype=torch.uint8, device=device)
            parts = self.memory[: sum(spans)].split(spans)
            self.views[layout] = {
                name: part[:size].view(dtype).view(shape)
                for (name, shape, dtype), part, size in zip(layout, parts, sizes, strict=True)
            }
        return self.views[layout]


def _layout(tensors: Tensors) -> Layout:
    return tuple((name, tensor.shape, tensor.dtype) for name, tensor in tensors.items())


def _copies(tensors: Tensors) -> Tensors:
    """Laid out as in an arena, since other strides may choose kernels that round otherwise."""
    return {k: t.clone(memory_format=torch.contiguous_format) for k, t in tensors.items()}


def _fill(targets: Tensors, sources: Tensors) -> None:
    for name, target in targets.items():
        if sources[name] is not target:
            target.copy_(sources[name])


@dataclass
class _Graph:
    replay: Replay
    inputs: Tensors
    outputs: Tensors
    checked: bool = False


class Captured:
    """`function(tensors, *constants)`, replayed from a graph for each set of shapes and constants
    that comes often, and otherwise run eagerly. Results hold until the next call.

    A graph's first replay is compared with the function itself. That is at the call after its
    capture, whose other values show up whatever the capture took for a constant.
    """

    def __init__(
        self,
        function: Callable[..., Tensors],
        graphs: Graphs | None,
        most: int,  # graphs; each takes memory outside PyTorch's allocator
        dtype: torch.dtype,  # that the function computes in
        in_place: bool = False,  # results replace the arguments, so a search's cache is not copied
        total: Tensor | None = None,  # that the function adds to, besides giving its results
    ) -> None:
        self.function, self.graphs, self.most = function, graphs, most
        self.tolerance, self.in_place, self.total = tolerance_of([dtype]), in_place, total
        self.forget()
        if graphs:
            graphs.owners.add(self)

    def __len__(self) -> int:
        return len(self.replays)

    def forget(self) -> None:
        self.inputs, self.outputs = _Arena(), _Arena()
        self.calls: Counter[Hashable] = Counter()
        self.replays: dict[Hashable, _Graph] = {}
        self.crowded = False  # whether a shape that came often found no place

    def __call__(self, tensors: Tensors, *constants: Any) -> Tensors:
        graphs = self.graphs
        if graphs is None or graphs.refusal:
            return self.function(tensors, *constants)

        def run(given: Tensors) -> Tensors:
            return self.function(given, *constants)

        graphs.follow_kernels()
        key = (_layout(tensors), constants)
        if graph := self.replays.get(key):
            _fill(graph.inputs, tensors)
            graphs.replayed += 1
            if graph.checked:
                graph.replay()
                return dict(graph.outputs)
            result, fault = self._check(graph, run)
        else:
            self.calls[key] += 1
            if self.calls[key] < graphs.patience:
                return run(tensors)
            if len(self) >= self.most:
                self.crowded = True
                return run(tensors)
            graphs.collect()
            result = graphs.warm(lambda: run(_copies(tensors)))
            fault = self._record(graphs, key, run, tensors, _layout(result))
        if fault:  # only now, as an exception would keep alive what is to be freed
            graphs.give_up(fault)
        return result

    def _record(
        self, graphs: Graphs, key: Hashable, run: Run, tensors: Tensors, results: Layout
    ) -> str | None:
        """What went wrong, if anything."""
        device = next(iter(tensors.values())).device
        try:
            inputs = self.inputs.place(_layout(tensors), device)
            outputs = inputs if self.in_place else self.outputs.place(results, device)
            _fill(inputs, tensors)
            replay = graphs.record(lambda: _fill(outputs, run(dict(inputs))))
        except Exception as error:  # the same call has just run eagerly
            return f"a capture failed with {reason_for(error)}"
        self.replays[key] = _Graph(replay, inputs, outputs)
        graphs.held += 1
        graphs.recorded += 1
        return None

    def _check(self, graph: _Graph, run: Run) -> tuple[Tensors, str | None]:
        """The eager result, and what is wrong with the replay's. Running out of memory here
        leaves no trace in the total."""
        given = _copies(graph.inputs)
        with self._set_aside() as added:
            result = run(given)
            expected = result | _copies(added)
        fault = None
        with self._set_aside() as added:
            try:
                graph.replay()
                actual = graph.outputs | added
                pairs = [(actual[name], tensor) for name, tensor in expected.items()]
                graph.checked = agree(pairs, self.tolerance, "a replay differs from PyTorch")
            except Exception as error:
                fault = reason_for(error)
        if self.total is not None:
            self.total += expected[TOTAL]
        return result, fault

    @contextmanager
    def _set_aside(self) -> Iterator[Tensors]:
        """Start the total from zero, so that an error is not lost in what it held."""
        if self.total is None:
            yield {}
            return
        before = self.total.clone()
        try:
            yield {TOTAL: self.total.zero_()}
        finally:
            self.total.copy_(before)
