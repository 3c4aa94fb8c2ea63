"""The doctor at a tiny size, on a node that has only torch, NumPy and safetensors."""

import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch
from bare import bare_node
from recorder import RecordedGraphs

from natlab.config.presets import PRESETS, USUAL
from natlab.doctor import decoding, isolation, memory, peers, speed, toy, training
from natlab.doctor.check import Check, Finding, Status, Visit
from natlab.doctor.routes import watched
from natlab.engine.device import Runtime
from natlab.methods import built_in
from natlab.parts.transformer import Encoder

FAULTS = """
import os, signal, sys, torch
from natlab import cli
from natlab.methods import at, cmlm, ctc
from natlab.ops import kernels, shapes

def on_the_fast_route(kind, name, fault):
    right = getattr(kind, name)
    def planted(self, *given):
        found = right(self, *given)
        return fault(found) if shapes.is_dynamic(torch.zeros(1)) else found
    setattr(kind, name, planted)

def poison(_):
    torch.Tensor.to = None
    raise RuntimeError("an illegal memory access was encountered")
"""


def doctor(*arguments, planted="", env=None):
    """The exit status, each check's statuses, and the output."""
    start = ["-c", f"{FAULTS}\n{planted}\nsys.exit(cli.main())", "doctor"]
    command = [sys.executable, *(start if planted else ["-m", "natlab.doctor"]), "--tiny"]
    env = (env or os.environ) | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, env=env)
    statuses = {}
    for line in done.stdout.partition("\n\n")[0].splitlines():
        statuses.setdefault(line.split()[1], set()).add(line.split()[0])
    return done.returncode, statuses, done.stdout + done.stderr * (not statuses)


def test_every_method_passes_on_a_bare_node(tmp_path):
    status, statuses, text = doctor("--device", "cpu", env=bare_node(tmp_path))
    names = [f"decode-{name}" for name in built_in()]
    names += [f"train-{name}" for name in built_in() if name not in ("verify", "rerank")]
    names.remove("train-oaxe")
    assert statuses["train-oaxe"] == {"skipped"} and "it needs SciPy" in text
    names += ["device", "memory-train", "memory-decode", "all-reduce"]
    names += ["speed-train-at", "speed-decode-at"]
    statuses = {name: found for name, found in statuses.items() if found != {"skipped"}}
    assert (status, statuses) == (0, {name: {"ok"} for name in names}), text
    assert text.splitlines()[-1].startswith(f"{len(names)} of {len(names)} checks passed")


def test_it_checks_what_a_study_runs_by_default():
    assert PRESETS[USUAL]["model"] == toy.MODERN_MODEL
    assert PRESETS[USUAL]["training"].items() >= toy.MODERN_TRAINING.items()


def test_a_bare_node_lacks_the_other_packages(tmp_path):
    command = [sys.executable, "-c", "import regex"]
    done = subprocess.run(command, env=bare_node(tmp_path), capture_output=True, text=True)
    assert "ModuleNotFoundError" in done.stderr


@pytest.mark.slow
def test_planted_faults_are_named_last_and_stop_nothing_else():
    planted = """
on_the_fast_route(at.At, "loss", lambda terms: terms | {"loss": 1.05 * terms["loss"]})
on_the_fast_route(at.At, "finish", lambda rows: [row[1:] for row in rows])
on_the_fast_route(cmlm.Cmlm, "loss", poison)
on_the_fast_route(ctc.Ctc, "loss", lambda _: os.kill(os.getpid(), signal.SIGKILL))
"""
    only = ["*-at", "*-cmlm", "*-ctc"]
    status, statuses, text = doctor("--device", "cpu", "--only", *only, planted=planted)
    assert status == 1
    assert text.splitlines()[-1] == "Failed: train-at, decode-at, train-cmlm, train-ctc."
    assert statuses["decode-cmlm"] == statuses["decode-ctc"] == statuses["speed-train-at"] == {"ok"}
    last = text.partition("\n\n")[2]
    assert "fp32: its gradient is 5.00% from" in last and "fp32, PyTorch: " in last
    assert "RuntimeError: an illegal memory access" in last and "died: Killed" in last


@pytest.mark.slow
def test_a_kernel_that_is_dropped_is_a_finding():
    planted = (
        "kernels.usable = lambda tensor: shapes.is_dynamic(tensor)\nsys.modules['triton'] = None"
    )
    status, statuses, text = doctor("--device", "cpu", "--only", "train-ctc", planted=planted)
    assert (status, statuses["train-ctc"]) == (3, {"ok", "FALLBACK"})
    assert "ctc_kernels.sweep" in text.partition(", without ")[2]
    assert text.splitlines()[-1] == "Fell back to a slower route: train-ctc."


@pytest.fixture
def report(capsys):
    from natlab.doctor.examination import run_checks

    return lambda *given: (run_checks(*given, tiny=True), capsys.readouterr().out)


def test_a_device_that_is_not_there_is_the_only_finding(report):
    status, text = report("cuda:99", None)
    assert status == 1 and "needs the GPU 'cuda:99'" in text
    assert text.splitlines()[-2].startswith("0 of 1 checks")


@pytest.mark.skipif(torch.cuda.is_available(), reason="PyTorch can use the GPU")
def test_a_card_that_torch_cannot_use_is_a_failure(report, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    status, text = report("auto", ["device"])
    assert status == 1 and "cannot use the machine's GPU" in text and "fp32 is off by" in text


def test_a_hang_is_stopped_and_the_deadline_is_kept(monkeypatch, tmp_path):
    def hang(visit):
        (tmp_path / "process").write_text(str(os.getpid()))
        yield Finding(Status.OK, "began")
        time.sleep(600)

    monkeypatch.setattr(isolation, "LONGEST", 2)
    checks = [Check("hang", hang), Check("next", lambda visit: iter([Finding(Status.OK, "")]))]
    found = list(isolation.isolated(checks, lambda: None, time.monotonic() + 600))
    expected = [("hang", "ok"), ("hang", "FAILED"), ("next", "ok")]
    assert [(name, finding.status) for name, finding in found] == expected
    assert not Path("/proc", (tmp_path / "process").read_text()).exists()
    late = isolation.isolated(checks, lambda: None, time.monotonic())
    assert ["no time" in finding.text for _, finding in late] == [True, True]


def replayed(check, graphs, folder):
    """The GPU's way through a check, with graphs that are recorded on the CPU."""
    return list(check(Visit(Runtime(torch.device("cpu"), graphs), folder, tiny=True)))


@pytest.mark.parametrize("kind", [training, decoding])
def test_replays_are_compared_and_counted(kind, tmp_path, fixed_shapes, monkeypatch):
    monkeypatch.setattr(decoding, "OTHERS", {})
    monkeypatch.setattr(decoding, "ready", lambda model, *_: model)  # int8 cannot be recorded
    check = watched("", lambda visit: kind.check("nat", visit)).run
    found = replayed(check, graphs := RecordedGraphs(), tmp_path)
    assert {finding.status for finding in found} == {Status.OK}
    assert graphs.replayed and f"CUDA graphs: {graphs.replayed} replays" in found[-1].text


@pytest.mark.parametrize("works, status", [(0, Status.FALLBACK), (1, Status.FAILED)])
def test_graphs_that_do_nothing_are_found(works, status, tmp_path, fixed_shapes):
    """The engine's own check sees a first replay go wrong. Only the doctor sees a later one."""

    class Stale(RecordedGraphs):
        def record(self, run):
            replays = iter([super().record(run)] * works)
            return lambda: next(replays, lambda: None)()

    found = replayed(watched("", lambda visit: training.check("nat", visit)).run, Stale(), tmp_path)
    assert {finding.status for finding in found} == {Status.OK, status}


@pytest.mark.parametrize("check", [memory.in_training, memory.in_decoding])
def test_running_out_of_memory_frees_the_graphs(check, tmp_path, fixed_shapes, monkeypatch):
    monkeypatch.setattr(memory, "ready", lambda model, *_: model)
    found = replayed(check, graphs := RecordedGraphs(), tmp_path)
    assert [finding.status for finding in found] == [Status.OK]
    assert graphs.refusal == "out of GPU memory"


@pytest.mark.slow
def test_a_training_that_learns_nothing_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("natlab.engine.options.TrainingOptions.rate", lambda *_: 0.0)
    monkeypatch.setattr(toy, "SHAPE", toy.TINY)
    first = next(training.check("nat", Visit(Runtime(torch.device("cpu")), tmp_path, tiny=False)))
    assert first.status is Status.FAILED and "200 updates" in first.text


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """The GPU's choices of work and precision, carried out on the CPU."""
    monkeypatch.setattr(Visit, "on_gpu", True)
    monkeypatch.setattr(Visit, "usual", lambda self, training: "fp16")
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda: 0)


@pytest.mark.parametrize("check", [memory.in_training, memory.in_decoding])
@pytest.mark.parametrize(("tight", "status"), [(0.3, Status.OK), (0.0, Status.FAILED)])
def test_a_card_is_capped_until_a_batch_is_split(
    check, tight, status, as_on_a_gpu, tmp_path, monkeypatch
):
    caps, cuda = [1.0], MagicMock()
    cuda.memory_reserved.return_value = cuda.memory_allocated.return_value = 0
    cuda.max_memory_allocated.return_value, cuda.mem_get_info.return_value = 1, (1, 1)
    cuda.set_per_process_memory_fraction = caps.append
    monkeypatch.setattr(memory, "torch", MagicMock(cuda=cuda))
    monkeypatch.setattr(memory, "_rows", lambda _: 8)
    monkeypatch.setattr(memory, "_large_enough", lambda visit: visit)

    def capped(self, inputs, real, forward=Encoder.forward):
        if caps[-1] <= tight and len(inputs) > 4:
            raise torch.OutOfMemoryError
        return forward(self, inputs, real)

    monkeypatch.setattr(Encoder, "forward", capped)
    assert [finding.status for finding in replayed(check, None, tmp_path)] == [status]
    assert caps[-1] == (tight or memory.SHARES[-1])


@pytest.mark.slow
def test_every_figure_of_a_gpu_is_timed(as_on_a_gpu, tmp_path):
    checks = [partial(speed.check, name, kind) for name in speed.METHODS for kind in (True, False)]
    found = [finding for check in checks for finding in replayed(check, None, tmp_path)]
    assert [finding.status for finding in found] == [Status.OK] * len(peers.GPU)


@pytest.mark.parametrize("kind", [training, decoding])
def test_fp16_is_compared_on_a_gpu(kind, as_on_a_gpu, tmp_path):
    found = replayed(partial(kind.check, "cmlm"), None, tmp_path)
    assert {finding.status for finding in found} == {Status.OK}
    assert found[-1].text.startswith("fp16")


def test_the_docs_give_the_peers_figures():
    text = (Path(__file__).parent.parent / "docs/gpu.md").read_text()
    rows = [
        line.split(" | ")[2:] for line in text.splitlines() if re.match(r"\| [A-Z]{2,4}, ", line)
    ]
    given = [float(cell.strip(" |").replace(",", "")) for row in rows for cell in row]
    ours = [1000 / figure.rate if figure.size == 1 else figure.rate for figure in peers.GPU]
    assert sorted(given) == pytest.approx(sorted(ours))
