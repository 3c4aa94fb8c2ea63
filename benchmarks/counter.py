"""What a GPU would launch and move, counted from the operations that reach the meta device.

- An operation reads each of its inputs once and writes each of its outputs once. What a cache
  would save is ignored, and so is a second pass inside one of PyTorch's kernels.
- Matrix products and attention are kernels, but their bytes are left out.
- A lookup reads what it picks, or its whole table if that is less.
- A Triton kernel moves every tensor that it is given, but for the exceptions in `PARTLY`.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import compress
from math import prod
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from natlab.errors import UserError
from natlab.ops import kernels

PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "_scaled_dot_product")
NO_WORK = ("empty", "new_empty", "_unsafe_view", "lift_fresh")
LOOKUPS = {"embedding", "gather", "index", "index_select"}
PATCHES = {"scatter_", "scatter_add_", "index_copy_", "index_put_"}  # of a few elements, in place
OVERWRITES = {"copy_", "fill_", "zero_"}
# These copy and then change the copy, or select and then sort.
TWO_KERNELS = {"masked_fill", "scatter", "index_copy", "constant_pad_nd", "topk"}

SECTOR = 32  # bytes, the least that a GPU reads from its memory

# For a kernel, the bytes that it moves of those arguments that it does not move exactly once.
PARTLY: dict[str, Callable[..., dict[str, float]]] = {
    # Every step reads the forward half of the moves again, and one row of the rest.
    "dag_kernels._advance": lambda scores, moves, **_: {
        "scores": size(scores[0]),
        "arrivals": 2 * size(scores[0]),
        "moves": size(moves) / 2,
    },
    "select_kernels._merge": lambda scores, **_: {"logits": SECTOR * scores.numel()},
}


def size(*values: Any) -> int:
    """In bytes. A broadcast axis counts once."""
    return sum(
        tensor.element_size() * prod(compress(tensor.shape, tensor.stride()))
        for tensor in tree_leaves(values)
        if isinstance(tensor, Tensor)
    )


def _moved(name: str, arguments: tuple, options: dict[str, Any], result: Any) -> int:
    given = {key: value for key, value in options.items() if key != "out"}
    if name.startswith(PRODUCTS):
        return 0
    if name in LOOKUPS:
        table = arguments[0].untyped_storage().nbytes()
        return size(arguments[1:], result) + min(size(result), table)
    if name in PATCHES:
        return 2 * size(arguments[1:])
    if name in OVERWRITES:
        return size(arguments)
    if name.startswith("new_") or name.endswith("_like"):
        return size(result)
    if name == "_fused_adamw_":  # it reads and writes the weights, the gradient and both moments
        return 2 * size(arguments)
    return size(arguments, given, result)


class Counts(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.bytes: Counter[str] = Counter()
        self.kernels: Counter[str] = Counter()

    def __torch_dispatch__(
        self, function: Any, types: Any, arguments: tuple = (), options: Any = None
    ) -> Any:
        name, options = function.overloadpacket.__name__, options or {}
        result = None if name == "_fused_adamw_" else function(*arguments, **options)
        there = any(t.is_meta for t in tree_leaves((arguments, result)) if isinstance(t, Tensor))
        reshapes = function.is_view or torch.Tag.inplace_view in function.tags
        if there and not reshapes and not name.startswith(NO_WORK):
            self.kernels[name] += 2 if name in TWO_KERNELS else 1
            self.bytes[name] += _moved(name, arguments, options, result)
        return result

    def launched(self, kernel: Any, *arguments: Any, **options: Any) -> None:
        given = dict(zip(kernel.arg_names, arguments, strict=False))
        moved = {name: size(value) for name, value in given.items()}
        name = f"{kernel.fn.__module__.rpartition('.')[2]}.{kernel.fn.__name__}"
        self.kernels[name] += 1
        self.bytes[name] += int(sum((moved | PARTLY.get(name, lambda **_: {})(**given)).values()))


def _attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None, is_causal: bool = False
) -> Tensor:
    """As on a GPU, where one kernel does it all, but a bias that is not aligned is first copied."""
    if bias is not None:
        if any(stride % 8 for stride in bias.stride()[:-1]):
            bias = F.pad(bias, (0, 8 - key.shape[2] % 8))[..., : key.shape[2]]
        bias = bias.expand(*query.shape[:3], -1)
    fused = torch.ops.aten._scaled_dot_product_efficient_attention
    return fused(query, key, value, bias, query.requires_grad, is_causal=is_causal)[0]


@contextmanager
def counting() -> Iterator[Counts]:
    """Within it, code on the meta device takes the route that it would take on a GPU."""
    if not find_spec("triton"):
        raise UserError("The estimates count Triton's kernels, so they need it installed.")
    import triton

    counts = Counts()
    with (
        patch.object(F, "scaled_dot_product_attention", _attention),
        patch.object(triton.JITFunction, "run", lambda *a, **k: counts.launched(*a, **k)),
        patch.object(kernels, "usable", lambda *_: True),
        patch.object(kernels, "verdicts", kernels.Verdicts()),
        counts,
    ):
        yield counts
        assert not kernels.verdicts.failed, kernels.routes()
