"""Running exported graphs in ONNX Runtime, on the memory of the search's own tensors."""

from collections import Counter

import numpy as np
import onnx
import torch

from natlab.engine.bound import BoundSearch
from natlab.engine.compiled.graphs import GIVEN, HORIZON, LARGE, NEXT, NotExportable, OnnxGraphs
from natlab.engine.compiled.library import onnxruntime
from natlab.engine.compiled.weights import with_weights
from natlab.methods.base import State

WRITERS = ("TensorScatter", "GroupQueryAttention", "DecoderMaskedMultiHeadAttention")
_wrap = onnxruntime.OrtValue.ortvalue_from_numpy  # shares the array's memory


def _session(model: onnx.ModelProto, threads: int, repeats: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_mem_pattern = repeats  # a plan of the memory, for each set of shapes
    # A thread that spins while another program has its core stalls the rest.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # fused, it is eight times slower
    )


def _written_in_place(graph: onnx.GraphProto) -> set[str]:
    """The caches: tensors that a step reads only to write a few slots of them."""
    readers = Counter(name for n in graph.node if n.op_type != "Shape" for name in n.input)
    return {
        name.removeprefix(GIVEN)
        for node in graph.node
        for name in node.input
        if node.op_type in WRITERS and readers[name] == 1
        if NEXT + name.removeprefix(GIVEN) in node.output
    }


class _Stepper:
    """Steps write to two states in turn, so that none allocates, binds or copies a tensor."""

    def __init__(self, model: onnx.ModelProto, threads: int) -> None:
        self.session, self.in_place = _session(model, threads, True), _written_in_place(model.graph)
        self.changed = [value.name.removeprefix(NEXT) for value in model.graph.output]
        self.bindings = [self.session.io_binding() for _ in range(2)]
        self.horizon = np.zeros((), np.int64)
        for binding in self.bindings:
            binding.bind_ortvalue_input(HORIZON, _wrap(self.horizon))
        self.states: list[State] = [{}, {}]
        self.turn = 0

    def __call__(self, state: State, horizon: int) -> State:
        if state is not self.states[self.turn]:
            self._bind(state)
        self.horizon[()] = horizon
        self.session.run_with_iobinding(self.bindings[self.turn])
        self.turn = 1 - self.turn
        return self.states[self.turn]

    def _bind(self, state: State) -> None:
        fresh = {n: torch.empty_like(state[n]) for n in self.changed if n not in self.in_place}
        self.states, self.turn = [state, state | fresh], 0
        one = {name: _wrap(t.numpy()) for name, t in state.items()}
        other = one | {name: _wrap(t.numpy()) for name, t in fresh.items()}
        for binding, read, written in zip(self.bindings, (one, other), (other, one), strict=True):
            for name, value in read.items():
                binding.bind_ortvalue_input(GIVEN + name, value)
            for name in self.changed:
                binding.bind_ortvalue_output(NEXT + name, written[name])


class Sessions:
    """`start` and `step`, as `BoundSearch` has them. A state holds until the next step but one."""

    def __init__(self, graphs: OnnxGraphs, search: BoundSearch, int8: bool) -> None:
        self.graphs, self.search, self.int8 = graphs, search, int8
        self.threads = torch.get_num_threads()
        self.outputs = [value.name for value in graphs.models[0].graph.output]
        self.names = [name.removeprefix(NEXT) for name in self.outputs]
        # Made when first needed. A batch of one may have its own, for threads or for int8.
        self.starters: dict[int, onnxruntime.InferenceSession] = {}
        self.steppers: dict[tuple[int, bool], _Stepper] = {}
        self.kind = self.threads, False

    def most_rows(self, width: int) -> int:
        """How many sources of this width a batch should hold. A graph keeps each product whole,
        and one that outgrows the processor's cache costs more than reading the weights again."""
        each, a_token = self.graphs.widest
        return max(int(max(self.search.size // 2, 1 << 21) / max(each + a_token * width, 1)), 1)

    def start(self, source: torch.Tensor) -> State:
        alone = len(source) == 1
        # One sentence's products in a small model are over before a second thread has woken.
        threads = 1 if alone and self.search.size < LARGE else self.threads
        self.kind = threads, alone and self.int8
        if threads not in self.starters:
            model = with_weights(self.graphs.models[0], self.search, self.int8)
            self.starters[threads] = _session(model, threads, False)
        try:
            outputs = self.starters[threads].run(self.outputs, {"source": source.numpy()})
        except Exception as error:  # ONNX Runtime's errors have no common class
            raise _failed(error) from None
        return dict(zip(self.names, map(torch.from_numpy, outputs), strict=True))

    def step(self, state: State, horizon: int) -> State:
        if not (stepper := self.steppers.get(self.kind)):
            threads, alone = self.kind
            model = with_weights(self.graphs.models[1], self.search, self.int8, alone)
            stepper = self.steppers[self.kind] = _Stepper(model, threads)
        try:
            return stepper(state, horizon)
        except Exception as error:
            raise _failed(error) from None


def _failed(error: Exception) -> NotExportable:
    return NotExportable(f"ONNX Runtime failed: {' '.join(str(error).split())[-200:]}")
