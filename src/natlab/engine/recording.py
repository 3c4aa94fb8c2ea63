"""The CUDA graphs of one card, which share their memory and so are kept or freed together."""

import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Protocol
from weakref import WeakSet

import torch
from torch import Tensor

from natlab.ops import kernels

type Tensors = dict[str, Tensor]
type Replay = Callable[[], None]
PATIENCE = 8  # calls with a shape until it is captured: that, with its check, costs several calls
MOST_GRAPHS = 256  # of one function
LOSS_BYTES = 10**7  # that the graph of a loss may take outside the allocator; a search's are small
ORPHANS = 256  # graphs of functions that are gone, before all are freed to be rid of them
HEADROOM = 1 << 29  # bytes left free, for the work outside the graphs that cannot be split


class Owner(Sized, Protocol):
    crowded: bool

    def forget(self) -> None:
        """Drop every replay, and the tensors that it reads and writes."""


class Graphs(ABC):
    def __init__(self) -> None:
        self.patience = PATIENCE
        self.losses = MOST_GRAPHS  # the most graphs of a loss
        self.refusal: str | None = None  # why nothing is captured any longer
        self.guest = False  # whether other threads, of a program that is not ours, may use the card
        self.owners: WeakSet[Owner] = WeakSet()
        self.held = self.recorded = self.replayed = 0
        self.dropped = len(kernels.verdicts.failed)

    @abstractmethod
    def warm(self, run: Callable[[], Tensors]) -> Tensors:
        """Run for real, so that libraries set themselves up outside a capture."""

    @abstractmethod
    def record(self, run: Callable[[], None]) -> Replay:
        """Note the work without doing it; return what replays it."""

    def free(self) -> None:
        for owner in self.owners:
            owner.forget()
        self.held = 0

    def collect(self) -> None:
        if self.held - sum(map(len, self.owners)) >= ORPHANS:
            self.free()

    def follow_kernels(self) -> None:
        """A kernel that has been dropped would live on in the graphs."""
        if self.dropped != len(kernels.verdicts.failed):
            self.dropped = len(kernels.verdicts.failed)
            self.free()

    def give_up(self, reason: str) -> None:
        self.refusal = reason
        self.free()
        logging.warning(f"CUDA graphs are off from here on, which only costs speed: {reason}.")

    def make_room(self) -> bool:
        """After running out of memory. False if there was nothing to free."""
        if held := bool(self.held):
            self.give_up("out of GPU memory")
        return held

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that is known to repeat: two passes over it capture and check every shape."""
        before, self.patience = self.patience, 1
        try:
            yield
        finally:
            self.patience = before


class CudaGraphs(Graphs):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        share = torch.cuda.get_device_properties(device).total_memory // 16
        self.losses = min(MOST_GRAPHS, share // LOSS_BYTES)
        self._open()

    def _open(self) -> None:
        self.stream = torch.cuda.Stream(self.device)
        # One pool serves all graphs: none keeps a tensor there from one replay to the next.
        self.pool = torch.cuda.graph_pool_handle()
        # Destroying a graph frees the stream's cuBLAS workspace, which the others point at.
        self.kept: list[torch.cuda.CUDAGraph] = []

    def warm(self, run: Callable[[], Tensors]) -> Tensors:
        # Waiting on both sides keeps the two streams from reusing each other's memory too early.
        torch.cuda.synchronize(self.device)
        try:
            with torch.cuda.stream(self.stream):
                return run()
        finally:
            torch.cuda.synchronize(self.device)

    def record(self, run: Callable[[], None]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        self.kept.append(graph)  # also if the capture fails
        # `torch.cuda.graph` does not leave its stream if the capture fails at its end.
        with (
            torch.cuda.stream(self.stream),
            torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"),
            nullcontext() if self.guest else _without_reads(),
        ):
            run()
        if torch.cuda.mem_get_info(self.device)[0] < HEADROOM:
            raise torch.OutOfMemoryError("the graphs have filled the GPU's memory")
        return graph.replay

    def free(self) -> None:
        torch.cuda.synchronize(self.device)
        super().free()
        for graph in self.kept:
            graph.reset()
        self._open()
        torch.cuda.empty_cache()


@contextmanager
def _without_reads() -> Iterator[None]:
    """Have PyTorch refuse a read by the host, in every thread. If CUDA refused it, the pool could
    not be freed."""
    with ExitStack() as stack:
        stack.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
        with warnings.catch_warnings(action="ignore"):  # that not every read is noticed
            torch.cuda.set_sync_debug_mode("error")
        yield


@cache
def cuda_graphs(device: torch.device) -> CudaGraphs:
    """One for each card, for as long as the process lives."""
    return CudaGraphs(device)
