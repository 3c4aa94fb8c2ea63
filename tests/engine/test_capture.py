"""Whatever goes wrong with a graph or a card, a job gives the plain result or a plain message."""

import gc
from contextlib import nullcontext
from dataclasses import replace
from threading import Event, Thread
from unittest.mock import MagicMock, create_autospec

import pytest
import tiny
import torch
from recorder import RecordedGraphs
from torch.autograd.graph import get_gradient_edge
from torch.testing import assert_close

from natlab.engine import journal, recording
from natlab.engine.capture import Captured
from natlab.engine.decode import Searcher
from natlab.engine.device import Runtime, choose_runtime, precision_of, ready
from natlab.errors import UserError
from natlab.methods import built_in
from natlab.ops import kernels

pytestmark = pytest.mark.usefixtures("fixed_shapes")
REASONS = {
    "idle": "a replay differs",
    "twice": "a replay differs",
    "launch": "RuntimeError: CUDA error: launch",
    "instantiation": "a capture failed with RuntimeError: CUDA error: out of memory",
    "pool": "a capture failed with OutOfMemoryError",
}


class Faulty(RecordedGraphs):
    """Its first graph is sound."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def record(self, run):
        replay = super().record(run)
        if not self.recorded:
            return replay
        if self.fault == "instantiation":
            raise RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be reported")
        if self.fault == "pool":
            raise torch.OutOfMemoryError

        def launch():
            replay()
            raise RuntimeError("CUDA error: launch")

        faults = {"idle": lambda: None, "twice": lambda: (replay(), replay()), "launch": launch}
        return faults[self.fault]


def on_cpu(graphs):
    return Runtime(torch.device("cpu"), graphs)


def assert_given_up(runtime, reason, caplog):
    assert runtime.route().startswith(f"PyTorch (not captured: {reason}")
    assert len(caplog.messages) == 1 and reason in caplog.messages[0]
    assert not runtime.graphs.held and not any(map(len, runtime.graphs.owners))


@pytest.mark.parametrize("fault", REASONS)
def test_training_outlives_a_faulty_graph(fault, tmp_path, caplog):
    plan, runtime = (
        tiny.blueprint("at", {"dropout": 0.1, "decoder_layers": 1}),
        on_cpu(Faulty(fault)),
    )
    options = {"updates": 4, "accumulate": 3, "lr": 1e-9}
    plain = tiny.trainer(tmp_path / "plain", plan, tiny.pairs(20), **options)
    trainer = tiny.trainer(tmp_path / "faulty", plan, tiny.pairs(20), runtime, **options)
    plain.run(), trainer.run()

    assert_close(trainer.optimiser.mean, plain.optimiser.mean)
    assert_given_up(runtime, REASONS[fault], caplog)
    events = journal.read_journal(trainer.journal.path)
    assert [e["route"] for e in events if "route" in e] == ["CUDA graphs", runtime.route()]
    assert journal.last_route(events) == runtime.route()


@pytest.mark.parametrize("fault", REASONS)
def test_a_search_outlives_a_faulty_graph(fault, half_trained, caplog):
    runtime, sources = on_cpu(Faulty(fault)), tiny.sentences(9)
    searcher = Searcher(half_trained, half_trained.Decode(), runtime, 4)
    assert [output.ids for output in searcher(sources)] == tiny.translate(half_trained, sources)
    assert_given_up(runtime, REASONS[fault], caplog)
    assert searcher.route.name == runtime.route()


@pytest.mark.parametrize("read", [lambda t: t.tolist()[0], lambda t: t[0].item()])
def test_a_value_that_a_capture_takes_for_a_constant_is_noticed(read):
    graphs = RecordedGraphs()
    double = Captured(lambda given: {"y": given["x"] + read(given["x"])}, graphs, 9, torch.float32)
    assert [int(double({"x": torch.tensor([x])})["y"]) for x in range(5)] == [0, 2, 4, 6, 8]
    assert graphs.refusal


def test_an_overflow_leaves_a_graph_to_be_checked_later():
    graphs, values = Faulty("idle"), [1.0, torch.nan, 2.0]
    graphs.recorded = 1
    double = Captured(lambda given: {"y": 2 * given["x"]}, graphs, 9, torch.float32)
    refusals = [double({"x": torch.tensor(x)}) and bool(graphs.refusal) for x in values]
    assert refusals == [False, False, True]


@pytest.mark.parametrize("name", tiny.TRAINED)
def test_no_autograd_node_outlives_its_update(name, tmp_path, request):
    """A weight's node keeps the stream that made it, and a capture may not touch that of an eager
    update."""
    trainer = tiny.trainer(tmp_path, tiny.blueprint(name), tiny.pairs(4))
    weights, loss = trainer.optimiser.parameters, trainer.model.loss

    def marking(batch):
        terms = loss(batch)
        for weight in weights:
            get_gradient_edge(weight).node.metadata["marked"] = True
        assert any(get_gradient_edge(weight).node.metadata for weight in weights)
        return terms

    trainer.model.loss = marking
    request.addfinalizer(gc.enable)
    gc.disable()
    trainer.update()
    assert not any(get_gradient_edge(weight).node.metadata for weight in weights)


def test_only_shapes_that_come_often_are_captured_and_only_so_many():
    runtime = on_cpu(RecordedGraphs(patience=3))
    double = Captured(lambda given: {"y": 2 * given["x"]}, runtime.graphs, 2, torch.float32)
    for size, calls, graphs in [(1, 2, 0), (2, 5, 1), (3, 3, 2), (4, 9, 2)]:
        assert runtime.route() == "CUDA graphs"
        for x in torch.randn(calls, size):
            assert torch.equal(double({"x": x})["y"], 2 * x)
        assert runtime.graphs.held == graphs
    assert "not for all shapes" in runtime.route()


def test_graphs_do_not_pile_up_as_searches_come_and_go(monkeypatch):
    monkeypatch.setattr(recording, "ORPHANS", 4)
    graphs, held = RecordedGraphs(), []
    lasting = Captured(lambda given: {"y": -given["x"]}, graphs, 9, torch.float32)
    for x in torch.arange(20.0):
        Captured(lambda given: {"y": given["x"] + 1}, graphs, 9, torch.float32)({"x": x})
        assert lasting({"x": x})["y"] == -x
        held.append(graphs.held)
    assert max(held) == 5 and not graphs.refusal


@pytest.mark.parametrize("length, count, rows", [(3, 128, 128), (38, 204, 102), (3, 70, 80)])
def test_decoding_adds_no_row_to_a_full_batch_and_few_to_the_last(length, count, rows):
    model, seen = tiny.model("ctc", {"max_length": 64, "decoder_layers": 1}), set()
    start = model.start
    model.start = lambda source, decode: seen.add(len(source)) or start(source, decode)
    found = tiny.translate(model, [[9] * length] * count, 128, on_cpu(RecordedGraphs(9)))
    assert seen == {rows} and len(found) == count


def test_a_dropped_kernel_leaves_the_graphs_and_is_named_in_the_route(monkeypatch):
    monkeypatch.setattr(kernels, "verdicts", kernels.Verdicts())
    runtime, failed = on_cpu(RecordedGraphs()), kernels.verdicts.failed
    count = Captured(
        lambda given: {"y": given["x"] + len(failed)}, runtime.graphs, 9, torch.float32
    )
    assert [count({"x": torch.zeros(())})["y"] for _ in range(3)] == [0, 0, 0]
    failed["a.b"] = "no compiler"
    assert [count({"x": torch.zeros(())})["y"] for _ in range(3)] == [1, 1, 1]
    assert runtime.route() == "CUDA graphs, without a.b (no compiler)"
    failed |= {"c.d": "it differs", "e.f": "no compiler"}
    assert runtime.route().endswith("without a.b, e.f (no compiler), without c.d (it differs)")


def test_a_failed_capture_hands_back_the_stream_the_host_reads_and_the_pool(monkeypatch):
    """Against stand-ins with the signatures of PyTorch's functions."""
    cuda = MagicMock()
    for name in ("synchronize", "stream", "graph", "empty_cache", "graph_pool_handle"):
        setattr(cuda, name, create_autospec(getattr(torch.cuda, name)))
    cuda.get_sync_debug_mode.return_value, cuda.mem_get_info.return_value = 0, (1 << 20, 1 << 34)
    monkeypatch.setattr(recording, "torch", MagicMock(cuda=cuda, OutOfMemoryError=MemoryError))
    cuda.get_device_properties.return_value.total_memory = 16 * 10**9
    graphs = recording.CudaGraphs(torch.device("cuda", 0))
    assert graphs.losses == 100
    with pytest.raises(MemoryError):  # it has left no headroom
        graphs.record(lambda: None)
    graphs.give_up("a test")
    assert [call.args for call in cuda.set_sync_debug_mode.mock_calls] == [("error",), (0,)]
    assert cuda.CUDAGraph().reset.called and cuda.empty_cache.called and not graphs.kept

    graphs.guest, cuda.mem_get_info.return_value = True, (1 << 33, 1 << 34)
    graphs.record(lambda: None)  # which must let the host's other threads read and allocate
    assert cuda.set_sync_debug_mode.call_count == 2
    assert cuda.graph.call_args.kwargs["capture_error_mode"] == "thread_local"


def test_loaded_models_take_turns_at_a_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    first, second = (Runtime(torch.device("cuda"), g, guest=True) for g in (RecordedGraphs(), None))
    entered = Event()

    def translate():
        with second.borrowed():
            entered.set()

    with first.borrowed():
        (other := Thread(target=translate)).start()
        assert first.graphs.guest and not entered.wait(0.2)
    other.join()
    assert entered.is_set() and kernels.verdicts.enabled


@pytest.mark.parametrize(
    "error, remedy",
    [
        ("CUDA error: no kernel image is available for execution on the device", r"\+cu126"),
        ("The NVIDIA driver on your system is too old (found version 12040).", r"\+cu126"),
        ("CUDA error: out of memory", "Other programs hold it"),
    ],
)
def test_a_card_that_pytorch_cannot_drive_gets_a_remedy(error, remedy, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", MagicMock(side_effect=RuntimeError(error)))
    with pytest.raises(UserError, match=f"cannot use the GPU .*{error[:20]}.*{remedy}"):
        choose_runtime("cuda")


def test_auto_says_why_it_passes_over_a_card(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_runtime().device.type == "cpu" and "+cu126" in caplog.text


@pytest.mark.parametrize("name", built_in())
def test_a_gpu_decodes_in_fp16_unless_the_model_could_overflow(name, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    card = Runtime(torch.device("cuda"))
    assert card.dtype("auto", training=True) == torch.bfloat16
    monkeypatch.setattr(
        Runtime, "dtype", lambda _, *a, real=Runtime.dtype, **k: real(card, *a, **k)
    )
    runtime = replace(card, device=torch.device("cpu"))
    assert precision_of(ready(tiny.model(name).float(), "auto", runtime)) == "float16"
    loud = tiny.model(name).float()
    for key, weight in loud.named_parameters():
        if key.endswith("feed_forward.output.bias"):
            weight.data[0] = 3e4
    assert precision_of(ready(loud, "auto", runtime)) == "float32"
    loud_within = tiny.model(name).float()
    for key, weight in loud_within.named_parameters():
        if key.endswith("feed_forward.input.bias"):
            weight.data[0] = 1e5
        if key.endswith("feed_forward.output.weight"):
            weight.data[:, 0] = 0
    assert precision_of(ready(loud_within, "auto", runtime)) == "float32"
