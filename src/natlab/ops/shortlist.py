"""A lexical shortlist: each sentence chooses its words among the few that its source suggests."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BOS, PAD
from natlab.ops.shapes import longest, precise


class Shortlist(NamedTuple):
    common: Tensor  # [common] the ids on every list, the special ones first
    ids: Tensor  # [batch, own] each sentence's other ids, and PAD
    weight: Tensor  # [batch, dim, own] their rows of the output matrix


def own_ids(
    source: Tensor,  # [batch, source]
    suggested: Tensor,  # [vocab, count] the ids that each source id adds
) -> Tensor:  # [batch, own] each once
    ids = F.embedding(source, suggested).flatten(1)
    ids, past = ids.sort(1).values, len(suggested)
    first = ids != F.pad(ids[:, :-1], (1, 0), value=-1)
    ids = ids.where(first, past).sort(1).values[:, : longest(first.sum(1), ids.shape[1])]
    return ids.where(ids < past, PAD)


@torch.no_grad()
def best_listed(
    shortlist: Shortlist,
    hidden: Tensor,  # [rows, ..., dim]; each sentence owns rows/batch neighbouring rows
    weight: Tensor,
    allowed: slice | Tensor,
    wanted: Tensor | None,
    count: int,
    tokens: Tensor | int | None,
    normalised: bool,
) -> tuple[Tensor, Tensor]:
    """`best_tokens` within a shortlist, over which the probabilities add up to 1."""
    shape, states = hidden.shape[:-1], hidden.reshape(len(shortlist.ids), -1, hidden.shape[-1])
    ids = torch.cat([shortlist.common.expand(len(states), -1), shortlist.ids], 1)[:, None]
    parts = [states @ F.embedding(shortlist.common, weight).T, states @ shortlist.weight]
    logits = precise(torch.cat(parts, -1))  # [batch, positions, listed]
    logits = logits + torch.where(ids == PAD, -torch.inf, 0)
    if isinstance(allowed, slice):
        bans = torch.where(ids < allowed.start, -torch.inf, 0)
    else:
        bans = allowed[ids]
    scores, places = (logits + bans).topk(count)
    best = ids[:, 0].gather(1, places.flatten(1)).view(*shape, count)
    scores = scores.view(*shape, count)
    if tokens is not None:
        rows = (
            weight[tokens : tokens + 1] if isinstance(tokens, int) else F.embedding(tokens, weight)
        )
        scores = torch.cat([scores, (precise(rows) * precise(hidden)[..., None, :]).sum(-1)], -1)
    if normalised:  # by a softmax, which ONNX Runtime takes ten times as fast as a logsumexp
        scores = scores - (logits[..., BOS] - logits.log_softmax(-1)[..., BOS]).view(*shape, 1)
    return scores, best
