"""Where a job computes, and in what precision."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch

from natlab.engine.capture import Graphs, cuda_graphs
from natlab.engine.crowding import yield_when_crowded
from natlab.errors import UserError
from natlab.methods.base import Method
from natlab.ops.linear import Prepared
from natlab.parts.embedding import Embedding
from natlab.parts.linear import Linear

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    graphs: Graphs | None = None  # None runs eagerly
    # On a CPU: how many sentences a search takes before it is worth exporting. None is never.
    compile_after: int | None = None
    guest: bool = False  # the process belongs to the program that called `natlab.load`

    def dtype(self, precision: str, training: bool) -> torch.dtype:
        if precision != "auto":
            return DTYPES[precision]
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return torch.bfloat16 if native else torch.float16
        # A CPU decodes in fp32, where a translation does not depend on its batch.
        native = self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return torch.bfloat16 if training and native else torch.float32

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """What `open_runtime` sets for good, for a while, in a process that is not ours."""
        with ExitStack() as stack:
            stack.enter_context(torch.autocast(self.device.type, enabled=False))
            if self.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
                cuda = torch.backends.cuda
                stack.callback(cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled())
                cuda.enable_cudnn_sdp(False)
            elif sys.float_info.min / 2 > 0:  # tiny numbers are not yet flushed to zero
                stack.callback(torch.set_flush_denormal, False)
                torch.set_flush_denormal(True)
            yield

    def describe(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"{self.device.type} ({platform.machine()}, {torch.get_num_threads()} threads)"


def ready(model: Method, precision: str, runtime: Runtime) -> Method:
    """The model as it decodes: on its device, in its precision, with weights fixed for good."""
    int8, on_cpu = precision == "int8", runtime.device.type == "cpu"
    if int8 and not on_cpu:
        raise UserError("int8 is for the CPU. Choose the device cpu, or another precision.")
    dtype = torch.float32 if int8 else runtime.dtype(precision, training=False)
    model.to(runtime.device, dtype).eval()
    for module in model.modules() if on_cpu and dtype == torch.float32 else []:
        if isinstance(module, Linear | Embedding):
            prepared = Prepared(module.weight, getattr(module, "bias", None), int8)
            module.weight.prepared = prepared  # type: ignore[attr-defined]
    return model


def is_prepared(model: Method) -> bool:
    """Whether `ready` has fixed its weights for a CPU, in fp32 or int8."""
    return any(hasattr(weight, "prepared") for weight in model.parameters())


def precision_of(model: Method) -> str:
    if any(w.prepared.int8 for w in model.parameters() if hasattr(w, "prepared")):
        return "int8"
    return str(next(model.parameters()).dtype).removeprefix("torch.")


def choose_runtime(name: str = "auto", capture: bool = True, compile_after: int = 0) -> Runtime:
    """It changes nothing in the process."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return Runtime(torch.device("cpu"), compile_after=compile_after if capture else None)
    kind, _, index = name.partition(":")
    if kind != "cuda" or not (index or "0").isdecimal():
        raise UserError(f"Unknown device '{name}'. Choose auto, cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"This job needs the GPU '{name}', and PyTorch {torch.__version__} finds "
            f"{torch.cuda.device_count()}. Install a CUDA build, or choose the device cpu."
        )
    device = torch.device("cuda", int(index or 0))
    with torch.cuda.device(device):
        return Runtime(device, cuda_graphs(device) if capture else None)


def open_runtime(name: str = "auto", capture: bool = True) -> Runtime:
    """For a process of natlab's own, which it sets up for good."""
    runtime = choose_runtime(name, capture)
    if runtime.device.type == "cpu":
        _tune_cpu()
    else:
        torch.cuda.set_device(runtime.device)
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans again for every new shape
    return runtime


def _tune_cpu() -> None:
    # oneDNN compiles a kernel for each matrix shape, and batches come in thousands of shapes.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")
    torch.set_flush_denormal(True)  # tiny probabilities would otherwise take the slow path
    yield_when_crowded()
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh and faulted in page by page.
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 30)
