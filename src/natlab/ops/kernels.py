"""When a Triton kernel stands in for a PyTorch function: on a GPU, once it has been seen to agree.

Modules of kernels import Triton, so they are named here by strings and imported at first use.
"""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import partial, wraps
from importlib import import_module
from subprocess import CalledProcessError
from typing import Any

import torch
from torch import Tensor

from natlab.ops.agreement import agree, reason_for, tolerance_of

TRITON, PYTORCH = "Triton", "PyTorch"
FLOATS = (torch.float32, torch.bfloat16, torch.float16)
# The calls that are compared. The first says little of a search, which has no history yet.
CHECKED = {1, 2, 4, 8, 16, 32, 64, 128}


@dataclass
class Verdicts:
    """What this process has found. Not a context variable: autograd has threads of its own."""

    calls: Counter[tuple[Any, ...]] = field(default_factory=Counter)  # by name and variant
    failed: dict[str, str] = field(default_factory=dict)  # by a kernel's name, the reason
    enabled: bool = True


verdicts = Verdicts()


def routes() -> dict[str, str]:
    """For each kernel called so far: `Triton`, or `PyTorch (the reason)`."""
    taken = {name: TRITON for name, *_ in verdicts.calls}
    taken |= {name: f"{PYTORCH} ({reason})" for name, reason in verdicts.failed.items()}
    return dict(sorted(taken.items()))


@contextmanager
def switched_off() -> Iterator[None]:
    """Take the PyTorch functions. Graphs that were captured before keep their kernels."""
    before, verdicts.enabled = verdicts.enabled, False
    try:
        yield
    finally:
        verdicts.enabled = before


def usable(tensor: Tensor) -> bool:
    return tensor.is_cuda


def replaced_by[**P, R](
    name: str,  # "module.function" in this package, with the signature of the decorated function
    dtypes: Collection[torch.dtype] = (torch.float32,),  # that its float arguments may have
    tolerance: float = 0.0,  # where the usual one for their precision is too tight
    compared: Callable[[Any], Any] = lambda result: result,  # the part that no tie can change
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorates a PyTorch function. Its first argument is a tensor, and none holds tensors inside.

    Early calls of each variant run both on copies of the arguments, and compare the results,
    the gradients and whatever was written in place. A kernel that differs or fails is dropped.
    """

    def decorate(reference: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(reference)
        def either(*args: Any, **kwargs: Any) -> Any:
            if not usable(args[0]) or not verdicts.enabled or name in verdicts.failed:
                return reference(*args, **kwargs)
            given = [*args, *kwargs.values()]
            floats = {t.dtype for t in _tensors(given) if t.is_floating_point()}
            variant = (name, *map(_kind, given))
            passed = verdicts.calls[variant]
            # A comparison reads values, which a capture cannot do and the meta device lacks.
            due = passed + 1 in CHECKED and not args[0].is_meta
            if floats <= set(dtypes) and (passed or not _capturing(args[0])):
                try:
                    module, function = name.split(".")
                    kernel = getattr(import_module(f"{__package__}.{module}"), function)
                    if _capturing(args[0]):
                        return kernel(*args, **kwargs)
                    trial = partial(_trial, args=args, kwargs=kwargs, compared=compared)
                    limit, sound = max(tolerance, tolerance_of(floats)), True
                    if due:
                        with _trying(again=passed > 0):
                            sound = _agree(trial(kernel), trial(reference), limit)
                    if sound:
                        verdicts.calls[variant] += 1
                        return kernel(*args, **kwargs)
                except torch.OutOfMemoryError:  # no fault of the kernel's
                    raise
                except CalledProcessError:  # whose text names a new temporary file each time
                    _drop(name, "Triton needs a working C compiler and Python's header files")
                except Exception as error:  # such as a card that is too old for Triton
                    _drop(name, reason_for(error))
            return reference(*args, **kwargs)

        return either

    return decorate


@contextmanager
def _trying(again: bool) -> Iterator[None]:
    """A comparison takes memory that the work does not. Only the first is worth a job's graphs or
    its whole batches, so a later one is left out if it does not fit."""
    # Where a kernel does not assemble, Triton prints it, and stdout may hold translations.
    with redirect_stdout(sys.stderr), suppress(*[torch.OutOfMemoryError] * again):
        yield


def _capturing(tensor: Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def _tensors(values: Any) -> list[Tensor]:
    values = values if isinstance(values, Sequence) else [values]
    return [value for value in values if isinstance(value, Tensor)]


def _learns(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def _kind(value: Any) -> Any:
    """What selects other code in a kernel: precision, flags and a backward pass, but not sizes."""
    if isinstance(value, Tensor):
        return value.dtype, _learns(value)
    return value if isinstance(value, bool | str) else type(value)


def _trial(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    compared: Callable[[Any], Any],
) -> list[Tensor]:
    """All that a call on copies of the arguments gives."""
    copies = [
        value.detach().clone().requires_grad_(_learns(value)) if torch.is_tensor(value) else value
        for value in (*args, *kwargs.values())
    ]
    named = dict(zip(kwargs, copies[len(args) :], strict=True))
    results = _tensors(compared(function(*copies[: len(args)], **named)))
    if outputs := [result for result in results if result.requires_grad]:
        # Uneven weights, so that an error in one place cannot cancel one in another.
        places = (torch.arange(t.numel(), dtype=torch.float32, device=t.device) for t in outputs)
        weights = [
            place.cos_().add_(0.5).view(t.shape).to(t.dtype)
            for place, t in zip(places, outputs, strict=True)
        ]
        inputs = list(filter(_learns, copies))
        results += torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)
    return [tensor.detach() for tensor in results + _tensors(copies)]


def _agree(actual: list[Tensor], expected: list[Tensor], tolerance: float) -> bool:
    pairs = list(zip(actual, expected, strict=True))
    return agree(pairs, tolerance, "its result differs from PyTorch's")


def _drop(name: str, reason: str) -> None:
    if routes().get(name) == TRITON:
        logging.warning(
            f"The GPU kernel {name} is no longer used, and PyTorch does its work: {reason}. "
            "It has run before; to rule out any effect of that, start afresh with capture: false."
        )
    elif reason not in verdicts.failed.values():  # a missing compiler fails every kernel alike
        logging.warning(f"The GPU kernel {name} is not used, and PyTorch does its work: {reason}.")
    verdicts.failed[name] = reason
