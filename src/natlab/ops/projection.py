"""From hidden states to the vocabulary, a few rows at a time, so logits are never held whole."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from natlab.ops import kernels, shapes
from natlab.ops.linear import linear
from natlab.ops.select import top
from natlab.ops.shapes import precise

# Logits in one chunk: a CPU wants them in its cache, a GPU wants few launches.
CPU_CHUNK, GPU_CHUNK = 1 << 21, 1 << 27
# Log-probabilities kept for the backward pass; chunks beyond this are computed again.
KEPT = 1 << 28


def chunks(hidden: Tensor, weight: Tensor) -> Iterator[slice]:
    rows = max((CPU_CHUNK if hidden.is_cpu else GPU_CHUNK) // len(weight), 256)
    return (slice(start, start + rows) for start in range(0, max(len(hidden), 1), rows))


def _softmax_type(weight: Tensor) -> torch.dtype:
    """A GPU normalises in fp32. A CPU stays in bf16 if it trains in it, as widening would slow
    every pass; each token's gradient is then right to about 0.004."""
    widest = (
        weight.dtype
        if shapes.is_dynamic(weight) and weight.dtype == torch.bfloat16
        else torch.float32
    )
    return torch.promote_types(weight.dtype, widest)


def _log_probs(hidden: Tensor, weight: Tensor, columns: slice | None = None) -> Tensor:
    logits = linear(hidden, weight)
    logits, dtype = logits[:, columns] if columns else logits, _softmax_type(weight)
    if shapes.is_dynamic(logits) and logits.dtype == dtype:
        # In place: the hole that a freed chunk leaves in the heap is just too small for the next.
        return torch.log_softmax(logits, -1, out=logits)
    return logits.log_softmax(-1, dtype=dtype)


def _cut(weight: Tensor, among: slice) -> tuple[Tensor, slice]:
    """The matrix to multiply by, and the columns of the logits to keep. A GPU cuts the logits: a
    product of an odd width is slow, and may round otherwise than the kernel's that it checks."""
    return (weight[among], slice(None)) if shapes.is_dynamic(weight) else (weight, among)


class _Rows:
    """Flattens to the rows that matter, and back. Rows left out come back as zeros."""

    def __init__(self, hidden: Tensor, wanted: Tensor | None) -> None:  # [..., dim], [...] bool
        self.shape, self.index = hidden.shape[:-1], None
        if wanted is not None and shapes.is_dynamic(wanted) and not wanted.all():
            self.index = wanted.flatten().nonzero()[:, 0]

    def pack(self, values: Tensor) -> Tensor:  # [..., width] -> [rows, width]
        values = values.flatten(0, -2)
        return values if self.index is None else values.index_select(0, self.index)

    def unpack(self, values: Tensor) -> Tensor:  # [rows, ...] -> [..., ...]
        if self.index is not None:
            zeros = values.new_zeros(self.shape.numel(), *values.shape[1:])
            values = zeros.index_copy(0, self.index, values)
        return values.unflatten(0, self.shape)


class _TokenLogProbs(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, tokens: Tensor, columns: slice | None
    ) -> tuple[Tensor, Tensor]:
        picked, means, ctx.kept, ctx.columns = [], [], {}, columns
        for rows in chunks(hidden, weight):
            log_probs = _log_probs(hidden[rows], weight, columns)  # [rows, vocab]
            picked.append(log_probs.gather(1, tokens[rows]))
            means.append(log_probs.mean(1))
            if rows.start * len(weight) < KEPT:
                ctx.kept[rows.start] = log_probs
        ctx.save_for_backward(hidden, weight, tokens)
        return precise(torch.cat(picked)), precise(torch.cat(means))

    @staticmethod
    def backward(ctx: Any, by_picked: Tensor, by_mean: Tensor) -> tuple[Tensor, Tensor, None, None]:
        hidden, weight, tokens = ctx.saved_tensors
        dtype, columns = _softmax_type(weight), ctx.columns or slice(None)
        total = (by_picked.sum(1) + by_mean).to(dtype)[:, None]
        spread = (by_mean / len(weight[columns])).to(dtype)[:, None]
        by_picked = by_picked.to(dtype)
        by_hidden = torch.empty_like(hidden)
        by_weight = precise(torch.zeros_like(weight))
        for rows in chunks(hidden, weight):
            log_probs = ctx.kept.pop(rows.start, None)
            if log_probs is None:
                log_probs = _log_probs(hidden[rows], weight, columns)
            by_logits = log_probs.exp_().mul_(-total[rows]).add_(spread[rows])
            by_logits = by_logits.scatter_add_(1, tokens[rows], by_picked[rows]).to(weight.dtype)
            torch.mm(by_logits, weight[columns], out=by_hidden[rows])
            by_weight[columns].add_(precise(by_logits.T @ hidden[rows]))
        return by_hidden, by_weight.to(weight.dtype), None, None


@kernels.replaced_by("loss_kernels.look_up", kernels.FLOATS)
def _look_up(
    hidden: Tensor, weight: Tensor, tokens: Tensor, among: slice | None
) -> tuple[Tensor, Tensor]:
    if among is None:
        return _TokenLogProbs.apply(hidden, weight, tokens, None)
    weight, columns = _cut(weight, among)
    return _TokenLogProbs.apply(hidden, weight, tokens - among.start, columns)


def token_log_probs(
    hidden: Tensor,  # [..., dim]
    weight: Tensor,  # [vocab, dim]
    tokens: Tensor,  # [..., count] the ids to look up at each position
    wanted: Tensor,  # [...] False where the result is of no use; it is then finite but arbitrary
    among: slice | None = None,  # the ids that share all the probability, if not every one
) -> tuple[Tensor, Tensor]:  # [..., count]; [...] the mean over the vocabulary, for smoothing
    rows = _Rows(hidden, wanted)
    picked, mean = _look_up(rows.pack(hidden), weight, rows.pack(tokens), among)
    return rows.unpack(picked), rows.unpack(mean)


@torch.no_grad()
def best_tokens(
    hidden: Tensor,  # [..., dim]
    weight: Tensor,  # [vocab, dim]
    allowed: slice | Tensor,  # of the vocabulary, as `top` takes it
    wanted: Tensor | None,  # [...]; None is all
    count: int,
    tokens: Tensor | int | None = None,  # [..., extra] ids to look up in the same pass, or one id
    normalised: bool = True,  # False gives logits, where only their order or gaps matter
) -> tuple[Tensor, Tensor]:  # log-probabilities [..., count + extra]; ids [..., count], best first
    rows = _Rows(hidden, wanted)
    tokens = rows.pack(tokens) if isinstance(tokens, Tensor) else tokens
    scores, ids = _best(rows.pack(hidden), weight, allowed, count, tokens, normalised)
    return rows.unpack(scores), rows.unpack(ids)


@kernels.replaced_by("select_kernels.best", kernels.FLOATS, compared=lambda result: result[0])
def _best(
    hidden: Tensor,
    weight: Tensor,
    allowed: slice | Tensor,
    count: int,
    tokens: Tensor | int | None,
    normalised: bool,
) -> tuple[Tensor, Tensor]:
    all_scores, all_ids = [], []
    whole = hidden.is_cpu and not shapes.is_dynamic(hidden)  # a compiled search limits its batches
    for chunk in [slice(None)] if whole else chunks(hidden, weight):
        log_probs = (_log_probs if normalised else linear)(hidden[chunk], weight)
        extra = [log_probs[:, tokens : tokens + 1].clone()] if isinstance(tokens, int) else []
        extra += [log_probs.gather(1, tokens[chunk])] if isinstance(tokens, Tensor) else []
        scores, ids = top(log_probs, allowed, count)
        all_scores.append(torch.cat([scores, *extra], 1))
        all_ids.append(ids)
    return precise(torch.cat(all_scores)), torch.cat(all_ids)


@torch.no_grad()
def sample_tokens(
    hidden: Tensor,  # [..., dim]
    weight: Tensor,  # [vocab, dim]
    wanted: Tensor,  # [...]
    draws: Tensor,  # [..., count] uniform in [0, 1)
    among: slice = slice(0, None),  # the ids that may be drawn
) -> Tensor:  # [..., count] independent samples
    rows = _Rows(hidden, wanted)
    hidden, draws = rows.pack(hidden), rows.pack(draws)
    weight, columns = _cut(weight, among)
    samples = []
    for chunk in chunks(hidden, weight):
        mass = precise((hidden[chunk] @ weight.T)[:, columns]).softmax(-1).cumsum(-1)
        found = torch.searchsorted(mass, draws[chunk] * mass[:, -1:], right=True)
        samples.append(found.clamp_max(mass.shape[1] - 1))
    return rows.unpack(torch.cat(samples)) + among.start


def smoothed_loss(picked: Tensor, mean: Tensor, smoothing: Tensor | float) -> Tensor:
    """Cross-entropy with label smoothing, from the two results of `token_log_probs`."""
    return -(1 - smoothing) * picked - smoothing * mean
