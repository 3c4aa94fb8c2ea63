"""The three pieces of bookkeeping in a step of beam search. On a GPU, each is one kernel."""

import torch
from torch import Tensor

from natlab.ops import kernels
from natlab.ops.select import take_rows


def _untied(result: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Equal candidates come in any order, and the last may equal one that was left out."""
    scores, words, parents, endings = result
    alone = ((scores[..., None] == scores[:, None]).sum(-1) == 1) & (scores > scores[:, -1:])
    return scores, words * alone, parents * alone, endings


@kernels.replaced_by("beam_kernels.continuations", compared=_untied)
def continuations(
    totals: Tensor,  # [batch, width] log p of each hypothesis
    scores: Tensor,  # [batch, width, count + 1] of its next words, best first, and then of EOS
    ids: Tensor,  # [batch, width, count] those words
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # each [batch, width]
    """The best continuations' totals, words and parents, and each old hypothesis's with EOS."""
    _, width, count = ids.shape
    scores = totals[..., None] + scores
    totals, chosen = scores[..., :-1].flatten(1).topk(width)
    return totals, ids.flatten(1).gather(1, chosen), chosen // count, scores[..., -1]


@kernels.replaced_by("beam_kernels.collect_endings")
def collect_endings(
    endings: Tensor,  # [batch, width] log p of each hypothesis with EOS
    rivals: Tensor,  # [batch, width] of the continuations
    history: Tensor,  # [batch, width, steps] each hypothesis's words
    length: Tensor,  # scalar, with EOS
    at_limit: Tensor,  # [batch] True where there can be no continuation
    done: Tensor,  # [batch] True where nothing more may end
    finished: Tensor,  # [batch] how many hypotheses have ended
    best_score: Tensor,  # [batch, 1] the best of them
    tokens: Tensor,  # [batch, steps] and its words
    length_penalty: float,
) -> tuple[Tensor, Tensor, Tensor]:  # `finished`, `best_score` and `tokens` after this step
    ends, ranked = ranked_endings(endings, rivals, length, at_limit, done, length_penalty)
    score, winner = ranked.max(1, keepdim=True)
    tokens = take_rows(history, winner)[:, 0].where(score > best_score, tokens)
    return finished + ends.sum(1), score.maximum(best_score), tokens


def ranked_endings(
    endings: Tensor,
    rivals: Tensor,
    length: Tensor,
    at_limit: Tensor,
    done: Tensor,
    length_penalty: float,
) -> tuple[Tensor, Tensor]:  # which end, and what they rank by, else minus infinity; [batch, width]
    """A hypothesis ends when it has a word and its EOS ranks within the beam."""
    endings = endings.masked_fill(length == 1, -torch.inf)
    rivals = rivals.masked_fill(at_limit[:, None], -torch.inf)
    cutoff = torch.cat([rivals, endings], 1).topk(endings.shape[1]).values[:, -1:]
    lowest = torch.finfo(cutoff.dtype).min  # so that an impossible hypothesis never ends
    ends = endings >= cutoff.clamp_min(lowest).masked_fill(done[:, None], torch.inf)
    ranked = (endings / length.to(endings.dtype) ** length_penalty).masked_fill(~ends, -torch.inf)
    return ends, ranked


@kernels.replaced_by("beam_kernels.descend")
def descend(
    history: Tensor,  # [batch, width, steps]
    origins: Tensor,  # likewise
    parents: Tensor,  # [batch, width]
    words: Tensor,  # [batch, width]
    step: Tensor,  # scalar
) -> tuple[Tensor, Tensor]:
    """Each continuation takes its parent's history and origins, and adds this step's."""
    here = step.expand(*parents.shape, 1)
    return (
        take_rows(history, parents).scatter_(2, here, words[..., None]),
        take_rows(origins, parents).scatter_(2, here, parents.int()[..., None]),
    )
