"""Training batches: of like lengths, in an order that the seed alone decides."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from natlab.data.shards import Corpus, Pairs
from natlab.data.vocabulary import PAD
from natlab.engine.capture import bucket
from natlab.errors import UserError
from natlab.methods.base import Method

# An epoch reads random blocks of pairs, a window of blocks at a time, and batches within each
# window. So memory and start-up time do not grow with the corpus.
BLOCK, WINDOW = 128, 4096


def padded_widths(lengths: np.ndarray) -> np.ndarray:  # [..., 2] -> [..., 2]
    """For training on a GPU: the longer side has a bucket, and the other falls short of that by
    whole eighths. Finer steps would pad less, but make more shapes than there are graphs."""
    longer = lengths.max(-1, keepdims=True)
    top = np.array([bucket(size, 8, 2) for size in range(longer.max(initial=0) + 1)])[longer]
    eighth = np.maximum(top // 8, 2)
    return top - (top - lengths) // eighth * eighth


def pack(
    lengths: np.ndarray,  # [pairs, 2]
    tokens: int,
    rng: np.random.Generator,
    bucketed: bool = False,  # by the widths that a GPU pads to, so that batches fill their shapes
) -> list[np.ndarray]:
    """Split pairs into shuffled batches of their row numbers."""
    lengths = padded_widths(lengths) if bucketed else lengths
    longer, skew = lengths.max(1), lengths[:, 0] - lengths[:, 1]
    # The second key runs up and down in turn, so a batch across two lengths still fits tightly.
    turn = np.unique(longer, return_inverse=True)[1] if bucketed else longer
    order = np.lexsort((rng.random(len(longer)), np.where(turn % 2, skew, -skew), longer))
    longer = longer[order]
    batches, start = [], 0
    while start < len(order):
        widths = longer[start : start + tokens // longer[start]]
        rows = max(int((widths * np.arange(1, len(widths) + 1) <= tokens).sum()), 1)
        batches.append(order[start : start + rows])
        start += rows
    return [batches[index] for index in rng.permutation(len(batches))]


def _equal_neighbours(pairs: Pairs) -> np.ndarray:  # [pairs], in the targets
    running = np.concatenate([[0], np.cumsum(pairs.ids[1:] == pairs.ids[:-1], dtype=np.int32)])
    start = pairs.starts[:, 1]
    return running[start + pairs.lengths[:, 1] - 1] - running[start]


class Batches:
    """An endless stream of (source, target). Resuming needs `position` and `bucketed` alone."""

    def __init__(
        self, corpus: Corpus, model: Method, tokens: int, seed: int, report: Callable[..., Any]
    ) -> None:
        self.corpus, self.model, self.tokens, self.seed = corpus, model, tokens, seed
        self.report = report  # told how many pairs each window of the first epoch skips
        self.blocks = math.ceil(len(corpus) / BLOCK)
        self.windows = math.ceil(self.blocks / WINDOW)
        self.position = (0, 0)  # the window, counted across epochs, and the next batch in it
        self.bucketed = False  # as in `pack`

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        idle = 0
        while idle < 2 * self.windows:  # that many in a row hold a whole epoch
            window, first = self.position
            pairs, batches = self._window(window, report=window < self.windows and not first)
            idle = 0 if batches else idle + 1
            for index in range(first, len(batches)):
                self.position = (window, index + 1)
                yield pairs.padded(batches[index], 0), pairs.padded(batches[index], 1)
            self.position = (window + 1, 0)
        raise UserError(
            "No training pair fits this system: each is empty, over model.max_length, or too "
            "long for the method's upsampling. Raise those settings."
        )

    def _window(self, window: int, report: bool) -> tuple[Pairs, list[np.ndarray]]:
        epoch, part = divmod(window, self.windows)
        blocks = np.random.default_rng([self.seed, epoch]).permutation(self.blocks)
        blocks = np.sort(blocks[part :: self.windows]) * BLOCK
        pairs = self.corpus.read((start, start + BLOCK) for start in blocks.tolist())
        short = pairs.lengths.max(1) <= self.model.shape.max_length
        fits = self.model.fits(pairs.lengths[:, 0], pairs.lengths[:, 1], _equal_neighbours(pairs))
        if report:
            too_long, unaligned = int((~short).sum()), int((short & ~fits).sum())
            self.report(pairs=len(short), too_long=too_long, unaligned=unaligned)
        rows = np.flatnonzero(short & fits)
        rng = np.random.default_rng([self.seed, epoch, part + 1])
        batches = pack(pairs.lengths[rows], self.tokens, rng, self.bucketed)
        return pairs, [rows[batch] for batch in batches]


def to_bucket(ids: np.ndarray, rows: int, width: int | None = None) -> np.ndarray:
    """Widen [batch, time] to `width` or a search's bucket, and add copies of the first row."""
    ids = np.concatenate([ids, ids[:1].repeat(rows - len(ids), 0)])
    spare = (width or bucket(ids.shape[1], 4, 4)) - ids.shape[1]
    return np.pad(ids, [(0, 0), (0, spare)], constant_values=PAD)


def filled(source: np.ndarray, target: np.ndarray, tokens: int) -> list[np.ndarray]:
    """Both sides of a training batch, padded to one of a few shapes."""
    widths = padded_widths(np.array([source.shape[1], target.shape[1]])).tolist()
    rows, full = bucket(len(source), 8), tokens // max(widths)
    rows = min(rows, full) if len(source) <= full else rows
    return [to_bucket(source, rows, widths[0]), to_bucket(target, rows, widths[1])]


def to_device(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """Without waiting for the device, so the host prepares a batch while the last one runs."""
    tensor = torch.from_numpy(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
