"""A lexical shortlist: each sentence chooses its words among the few that its source suggests."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BOS, PAD
from natlab.ops.shapes import longest, precise


class Shortlist(NamedTuple):
    ids: Tensor  # [batch, listed] rising, so the special ids keep their places; then PAD
    weight: Tensor  # [batch, dim, listed] their rows of the output matrix


def listed_ids(
    source: Tensor,  # [batch, source]
    always: Tensor,  # [common] ids on every list, all the special ones among them
    suggested: Tensor,  # [vocab, count] the ids that each source id adds
) -> Tensor:  # [batch, listed]
    ids = torch.cat([always.expand(len(source), -1), F.embedding(source, suggested).flatten(1)], 1)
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
    wanted: Tensor,
    count: int,
    tokens: Tensor | int | None,
    normalised: bool,
) -> tuple[Tensor, Tensor]:
    """`best_tokens` within a shortlist, over which the probabilities add up to 1."""
    ids, shape = shortlist.ids[:, None], hidden.shape[:-1]
    logits = precise(hidden.reshape(len(ids), -1, hidden.shape[-1]) @ shortlist.weight)
    logits = logits + torch.where(ids == PAD, -torch.inf, 0)  # [batch, positions, listed]
    if isinstance(allowed, slice):
        bans = torch.where(ids < allowed.start, -torch.inf, 0)
    else:
        bans = allowed[ids]
    scores, places = (logits + bans).topk(count)
    best = shortlist.ids.gather(1, places.flatten(1)).view(*shape, count)
    scores = scores.view(*shape, count)
    if tokens is not None:
        rows = (
            weight[tokens : tokens + 1] if isinstance(tokens, int) else F.embedding(tokens, weight)
        )
        scores = torch.cat([scores, (precise(rows) * precise(hidden)[..., None, :]).sum(-1)], -1)
    if normalised:  # by a softmax, which ONNX Runtime takes ten times as fast as a logsumexp
        scores = scores - (logits[..., BOS] - logits.log_softmax(-1)[..., BOS]).view(*shape, 1)
    return scores, best
