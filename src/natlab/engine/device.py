"""Where a job computes, and in what precision."""

import ctypes
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from threading import RLock

import torch

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD
from natlab.engine.crowding import yield_when_crowded
from natlab.engine.recording import Graphs, cuda_graphs
from natlab.errors import UserError
from natlab.methods.base import Method
from natlab.ops import kernels
from natlab.ops.agreement import reason_for
from natlab.ops.linear import Prepared
from natlab.parts.dense import Linear
from natlab.parts.embedding import Embedding

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
FP16_PEAK = torch.finfo(torch.float16).max / 16  # other sentences may give larger values
CAPTURED, PLAIN = "CUDA graphs", "PyTorch"
KERNEL_CACHES = "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"
KERNELS_KEPT = "128"
OTHER_BUILD = (
    "A build for CUDA 13 needs NVIDIA's driver 580 or later, and a card newer than the V100. "
    "For an older driver or card, install the build for CUDA 12.6: pip install "
    f"torch=={torch.__version__.partition('+')[0]}+cu126 "
    "--index-url https://download.pytorch.org/whl/cu126"
)
# All models of a process share a card's graphs, the kernels' verdicts and PyTorch's settings.
_GPU_TURN = RLock()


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
            # A search takes fp16, as bf16 rounds a logit of 16 to an eighth and so makes ties.
            return torch.bfloat16 if training and native else torch.float16
        # A CPU decodes in fp32, where a translation does not depend on its batch.
        native = self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return torch.bfloat16 if training and native else torch.float32

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """What `open_runtime` sets for good, for a while, in a process that is not ours."""
        with ExitStack() as stack:
            stack.enter_context(torch.autocast(self.device.type, enabled=False))
            if self.device.type == "cuda":
                stack.enter_context(_GPU_TURN)
                stack.enter_context(torch.cuda.device(self.device))
                cuda = torch.backends.cuda
                stack.callback(cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled())
                cuda.enable_cudnn_sdp(False)
                if self.graphs:
                    self.graphs.guest = self.guest
                else:
                    stack.enter_context(kernels.switched_off())
            elif sys.float_info.min / 2 > 0:  # tiny numbers are not yet flushed to zero
                stack.callback(torch.set_flush_denormal, False)
                torch.set_flush_denormal(True)
            yield

    def make_room(self) -> bool:
        """After running out of memory: whether the same work is worth trying again. Call it after
        the `except` block, whose exception holds on to the tensors of the failed attempt."""
        return self.graphs is not None and self.graphs.make_room()

    def route(self) -> str:
        """What runs a model here by now, and why anything quicker does not."""
        name = CAPTURED if self.graphs else PLAIN
        if self.graphs and self.graphs.refusal:
            name = f"{PLAIN} (not captured: {self.graphs.refusal})"
        elif self.graphs and any(owner.crowded for owner in self.graphs.owners):
            name += " (not for all shapes: there are too many)"
        dropped = kernels.verdicts.failed
        for reason in dict.fromkeys(dropped.values()):
            name += f", without {', '.join(k for k in dropped if dropped[k] == reason)} ({reason})"
        return name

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
    if precision == "auto" and dtype == torch.float16 and _peak(model.eval()) > FP16_PEAK:
        logging.warning("This model's values are too large for fp16, so it decodes in fp32.")
        dtype = torch.float32
    model.to(runtime.device, dtype).eval()
    for module in model.modules() if on_cpu and dtype == torch.float32 else []:
        if isinstance(module, Linear | Embedding):
            prepared = Prepared(module.weight, getattr(module, "bias", None), int8)
            module.weight.prepared = prepared  # type: ignore[attr-defined]
    return model


@torch.no_grad()
def _peak(model: Method) -> float:
    """The largest value that any part meets as a search begins. Training in bf16 sets no limit."""
    peaks = [0.0]

    def note(module: object, inputs: tuple[object, ...], output: object) -> None:
        for values in (*inputs, output):  # what a fused function gives is seen only as an input
            if isinstance(values, torch.Tensor) and values.is_floating_point() and values.numel():
                peaks.append(float(values.nan_to_num(neginf=0.0).abs().max()))

    words = range(FIRST_WORD, model.blueprint.vocabulary_size)[: min(model.shape.max_length - 2, 8)]
    source = torch.tensor([[BOS, *words, EOS]], device=next(model.parameters()).device)
    decode = model.Decode(**model.quick_decode)
    with ExitStack() as hooks:
        for module in model.modules():
            hooks.enter_context(module.register_forward_hook(note))
        if "done" in (state := model.start(source, decode)):
            model.step(state, decode, 1)
    return max(peaks)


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
        if name == "cpu" and torch.cuda.device_count():  # which asks the driver, and not CUDA
            logging.warning(f"PyTorch cannot drive the GPU, so this runs on the CPU. {OTHER_BUILD}")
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
    _try_out(device)
    return Runtime(device, cuda_graphs(device) if capture else None)


def _try_out(device: torch.device) -> None:
    """PyTorch counts a card that it cannot drive, and fails only at its first kernel."""
    try:
        torch.ones(1, device=device).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        taken = any(sign in str(error) for sign in ("out of memory", "busy"))
        remedy = "Other programs hold it: see nvidia-smi, and lower jobs_per_gpu."
        raise UserError(
            f"PyTorch {torch.__version__} cannot use the GPU '{device}' ({reason_for(error)}). "
            + (remedy if taken else OTHER_BUILD)
        ) from None


def open_runtime(name: str = "auto", capture: bool = True) -> Runtime:
    """For a process of natlab's own, which it sets up for good."""
    runtime = choose_runtime(name, capture)
    if runtime.device.type == "cpu":
        _tune_cpu()
    else:
        torch.cuda.set_device(runtime.device)
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans again for every new shape
        kernels.verdicts.enabled = capture
    return runtime


def _tune_cpu() -> None:
    # oneDNN compiles a kernel for each matrix shape, and it and PyTorch each keep half a megabyte
    # for it. Batches come in thousands of shapes, so only those of the last few updates are kept.
    for name in KERNEL_CACHES:
        os.environ.setdefault(name, KERNELS_KEPT)
    torch.set_flush_denormal(True)  # tiny probabilities would otherwise take the slow path
    yield_when_crowded()
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh and faulted in page by page.
        libc, trim_threshold, mmap_threshold, fast_bins = ctypes.CDLL(None), -1, -3, 1
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 30)
        libc.mallopt(fast_bins, 0)  # small blocks kept there stop large ones from being joined


@contextmanager
def kernels_for_training(dtype: torch.dtype) -> Iterator[None]:
    """Beside MKL, an fp32 training has oneDNN compute only GELU, whose kernels are quickly made.
    Each one that is kept lies amid an update's activations and splits the space that they leave, so
    the heap would grow with every new shape. None is kept, unless the user has chosen a number.

    oneDNN reads the setting once, at its first kernel."""
    name = KERNEL_CACHES[0]
    needless = dtype == torch.float32 and torch.backends.mkl.is_available()
    with ExitStack() as stack:
        if needless and os.environ.get(name) == KERNELS_KEPT:
            stack.callback(os.environ.update, {name: KERNELS_KEPT})
            os.environ[name] = "0"
        yield
