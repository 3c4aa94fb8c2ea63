"""Randomness as a pure function of a key, a place in the model and a position in the batch.

There is no generator state. A resumed run, a replayed CUDA graph and glancing's two passes all
see the same draws because they see the same key; padding a batch changes none of them.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import repeat
from zlib import crc32

import torch
from torch import Tensor, nn

POOL_BITS = 19
type Dropout = tuple[Tensor | None, Tensor | None]  # a pool and starts, as `dropped` takes them


def _mix(values: Tensor) -> Tensor:
    """Scramble int64 values. Products wrap around; the high bits come out best."""
    values = values * 0x2545F4914F6CDD1D
    values = (values ^ (values >> 32)) * 0x5851F42D4C957F2D
    return (values ^ (values >> 29)) * 0x14057B7EF767814F


class Noise(nn.Module):
    key: Tensor
    first_row: Tensor  # of the batch, where only some of its rows are at hand

    def __init__(self) -> None:
        super().__init__()
        self.sentences = 1  # at hand; a tensor may have several neighbouring rows for each
        self.passes: Counter[str] = Counter()  # of each stack, in this loss so far
        for name in ("key", "first_row"):
            self.register_buffer(name, torch.zeros((), dtype=torch.int64), persistent=False)

    def begin(self, key: Tensor, first_row: Tensor, sentences: int) -> None:
        """Before each loss."""
        self.key.copy_(key)
        self.first_row.copy_(first_row)
        self.sentences = sentences
        self.passes.clear()

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Each pass has its own dropout, but those in here have that of the passes that follow."""
        before = self.passes.copy()
        yield
        self.passes = before

    def bits(self, place: str, shape: tuple[int, ...], count: int, rows: int = 0) -> Tensor:
        """Integers below 2**count, for up to three axes of up to 2**18. `rows` is the batch's."""
        first = self.first_row * (max(shape[rows] // self.sentences, 1) if shape else 0)
        index = _mix(self.key + crc32(place.encode())) + (first << 18 * rows)
        for axis, size in enumerate(shape):
            index = index[..., None] + (torch.arange(size, device=index.device) << 18 * axis)
        return (_mix(index) >> (64 - count)) & ((1 << count) - 1)

    def uniform(self, place: str, shape: tuple[int, ...]) -> Tensor:
        """Floats in [0, 1), [batch, ...]. Use another `place` for each draw in one loss."""
        return self.bits(place, shape, 24) / (1 << 24)

    def dropouts(self, place: str, like: Tensor, rate: float, count: int) -> Iterator[Dropout]:
        """`count` of them, each for states shaped as `like`, [batch, time, dim]."""
        if not rate:
            return repeat((None, None))
        # Each position takes a random window of one fixed pool: a copy, where drawing every
        # element afresh would cost a CPU more than the layer's matrix products.
        batch, time, dim = like.shape
        self.passes[place] += 1
        place += f" {self.passes[place]}" * (self.passes[place] > 1)
        pool = _pool(rate, dim, like.dtype, like.device)
        starts = self.bits(place, (count, batch, time), POOL_BITS, rows=1).flatten(1)
        return ((pool, start) for start in starts)


@cache
def _pool(rate: float, dim: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    draws = torch.rand((1 << POOL_BITS) + dim, generator=torch.Generator().manual_seed(0))
    return ((draws >= rate) / (1 - rate)).to(device, dtype)
