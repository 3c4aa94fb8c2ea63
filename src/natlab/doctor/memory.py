"""Running out of memory on purpose. The work must go on in parts, and give the same result."""

import gc
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import inf
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import torch

from natlab.doctor import toy
from natlab.doctor.check import Finding, Visit, verdict
from natlab.doctor.decoding import NEAR_TIES, Lines, differing, translations
from natlab.doctor.training import CLOSE, Probe
from natlab.engine.decode import Searcher
from natlab.engine.device import ready
from natlab.methods.base import Method

# Of the whole batch's peak, until one is too little. The checks on kernels may raise that peak.
SHARES = 0.6, 0.3, 0.15


def _rows(visit: Visit) -> int:
    """On a GPU, enough to dwarf the libraries' own workspaces."""
    return 4096 if visit.on_gpu else 8


def _measured[T](visit: Visit, work: Callable[[], T]) -> tuple[T, int]:
    """Its result, and the most bytes that it held at once and then gave back."""
    if not visit.on_gpu:
        return work(), 0
    torch.cuda.reset_peak_memory_stats()
    return work(), torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()


def _starved[T](
    visit: Visit, model: Method, needed: int, work: Callable[[], T], split: Callable[[], bool]
) -> T:
    """Its result with so little memory that its batch was `split`. That memory ran out is not
    enough: a capture or a kernel's check may have met that, and the batch may still have fitted.

    On a GPU, PyTorch's allocator is capped, so other users of the card lose nothing. A CPU's
    memory cannot be run out of safely, so there the error is raised by hand.
    """
    if not visit.on_gpu:

        def refuse(_: Any, inputs: Any, __: Any) -> None:
            if len(inputs[0]) > SHARES[0] * _rows(visit):
                raise torch.OutOfMemoryError

        model.encoder.register_forward_hook(refuse)
        return work()
    gc.collect()
    torch.cuda.empty_cache()
    held, total = torch.cuda.memory_reserved(), torch.cuda.mem_get_info()[1]
    for share in SHARES:
        torch.cuda.set_per_process_memory_fraction((held + share * needed) / total)
        result = work()
        if split():
            break
        if visit.runtime.graphs:
            visit.runtime.graphs.free()
    return result


def _outcome(visit: Visit, split: bool, sound: bool, text: str) -> Finding:
    if not split:
        return verdict(False, "no batch was split for lack of memory, so nothing was shown")
    how = "ran out of memory" if visit.on_gpu else "met a simulated lack of memory"
    return verdict(sound, f"{how} and went on; {text}")


def _large_enough(visit: Visit) -> Visit:
    """A tiny model would fit into the slack of a GPU's allocator."""
    if visit.tiny and visit.on_gpu:
        return Visit(visit.runtime, Path(mkdtemp(dir=visit.folder)), tiny=False)
    return visit


def in_training(visit: Visit) -> Iterator[Finding]:
    visit = _large_enough(visit)
    model = toy.model(visit, "glat")  # it glances, so its parts must also share their counts
    lengths = toy.lengths(visit)[-2:] * (_rows(visit) // 2)
    whole = Probe(visit, model, lengths, replace(visit.runtime, graphs=None))
    expected, needed = _measured(visit, whole.gradient)
    large = Probe(visit, model, lengths, visit.runtime)
    small = Probe(visit, model, lengths[: len(lengths) // 8], visit.runtime)

    def work() -> torch.Tensor:
        small.gradient()  # so that graphs hold memory, as they do in a real training
        return large.gradient()

    def split() -> bool:
        return large.trainer.gradients.too_large < inf

    found = _starved(visit, large.trainer.model, needed, work, split)
    error = toy.distance(found, expected)
    text = f"its gradient is {error:.2%} from the whole batch's (limit {CLOSE:.0%})"
    yield _outcome(visit, split(), error <= CLOSE, text)


def in_decoding(visit: Visit) -> Iterator[Finding]:
    visit = _large_enough(visit)
    rows, runtime = _rows(visit), replace(visit.runtime, compile_after=None)
    model = ready(toy.model(visit, "at"), "fp32", runtime)
    sources = [source for source, _ in toy.pairs(toy.lengths(visit)[-1:] * rows)]
    whole = Searcher(model, model.Decode(), replace(runtime, graphs=None), rows)
    expected, needed = _measured(visit, lambda: translations(whole, sources))
    searcher = Searcher(model, model.Decode(), runtime, rows)

    def work() -> Lines:
        searcher(sources[: rows // 8])  # so that graphs hold memory
        return translations(searcher, sources)

    def split() -> bool:
        return searcher.batch_size < rows

    found = _starved(visit, model, needed, work, split)
    share = differing(found, expected)
    text = f"{share:.1%} of its words differ from the whole batch's (limit {NEAR_TIES:.0%})"
    yield _outcome(visit, split(), share <= NEAR_TIES, text)
