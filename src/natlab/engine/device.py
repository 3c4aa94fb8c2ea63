"""Where a job computes, and in what precision."""

import ctypes
import os
import platform
from dataclasses import dataclass

import torch

from natlab.engine.capture import Graphs, cuda_graphs
from natlab.errors import UserError
from natlab.methods.base import Method
from natlab.ops.linear import prepare
from natlab.parts.embedding import Embedding
from natlab.parts.linear import Linear

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    graphs: Graphs | None = None  # None runs eagerly

    def dtype(self, precision: str, training: bool) -> torch.dtype:
        if precision != "auto":
            return DTYPES[precision]
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return torch.bfloat16 if native else torch.float16
        # A CPU decodes in fp32, where a translation does not depend on its batch.
        native = self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return torch.bfloat16 if training and native else torch.float32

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
            prepare(module.weight, getattr(module, "bias", None), int8)
    return model


def open_runtime(name: str = "auto", capture: bool = True) -> Runtime:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        _tune_cpu()
        return Runtime(torch.device("cpu"))
    kind, _, index = name.partition(":")
    if kind != "cuda" or not (index or "0").isdigit():
        raise UserError(f"Unknown device '{name}'. Choose auto, cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"This job needs the GPU '{name}', and PyTorch {torch.__version__} finds "
            f"{torch.cuda.device_count()}. Install a CUDA build, or choose the device cpu."
        )
    device = torch.device("cuda", int(index or 0))
    torch.cuda.set_device(device)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans again for every new shape
    return Runtime(device, cuda_graphs(device) if capture else None)


def _tune_cpu() -> None:
    # oneDNN compiles a kernel for each matrix shape, and batches come in thousands of shapes.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")
    torch.set_flush_denormal(True)  # tiny probabilities would otherwise take the slow path
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh and faulted in page by page.
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 30)
