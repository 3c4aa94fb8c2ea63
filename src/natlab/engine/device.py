"""Where a job computes, and in what precision."""

import ctypes
import os
import platform
from dataclasses import dataclass

import torch

from natlab.engine.capture import CudaGraphs, Graphs
from natlab.engine.options import Precision
from natlab.errors import UserError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    graphs: Graphs | None = None  # None runs eagerly

    def dtype(self, precision: Precision, training: bool) -> torch.dtype:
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
    return Runtime(device, CudaGraphs() if capture else None)


def _tune_cpu() -> None:
    # oneDNN compiles a kernel for each matrix shape, and batches come in thousands of shapes.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")
    torch.set_flush_denormal(True)  # tiny probabilities would otherwise take the slow path
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh and faulted in page by page.
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 30)
