"""Beam search with fixed shapes.

Hypotheses are never reordered in the decoder's cache. At step t, beam k writes slot t * width + k,
and a mask says which slots are each hypothesis's own history. That costs a wider attention, where
reordering would copy the whole cache at every step.
"""

import torch
from torch import Tensor

from natlab.data.vocabulary import BOS, PAD

State = dict[str, Tensor]


def start_beam(
    limits: Tensor,  # [batch] the most tokens in a hypothesis, with EOS
    steps: int,  # at least the largest limit
    width: int,
    dtype: torch.dtype,  # of scores
) -> State:
    batch, device = len(limits), limits.device
    scores = torch.zeros(batch, width, dtype=dtype, device=device)
    scores[:, 1:] = -torch.inf  # the empty hypothesis stands only once
    own = torch.arange(steps * width, device=device) == torch.arange(width, device=device)[:, None]
    return {
        "step": limits.new_zeros(()),
        "limits": limits,
        "scores": scores,
        "last": limits.new_full((batch, width), BOS),
        "history": limits.new_full((batch, width, steps), PAD),
        "visible": own.repeat(batch, 1, 1),  # [batch, width, slots]
        "finished": torch.zeros_like(limits),
        "best_score": torch.full_like(scores[:, 0], -torch.inf),
        "tokens": limits.new_full((batch, steps), PAD),  # of the best finished hypothesis
        "done": torch.zeros_like(limits, dtype=torch.bool),
    }


def slots(state: State) -> Tensor:  # [width]
    """Where the cache takes the keys of this step's tokens."""
    width = state["last"].shape[1]
    return state["step"] * width + torch.arange(width, device=state["last"].device)


def advance_beam(
    state: State,
    scores: Tensor,  # [batch, width, count + 1] log p of each hypothesis's best words, then of EOS
    ids: Tensor,  # [batch, width, count] those words: `width` of them, or all there are
    length_penalty: float,
) -> State:
    batch, width, count = ids.shape
    length = state["step"] + 1
    at_limit = length >= state["limits"]
    # A translation has at least one word.
    scores = state["scores"][..., None] + scores
    endings, scores = scores[..., -1].masked_fill(length == 1, -torch.inf), scores[..., :-1]
    scores, chosen = scores.flatten(1).topk(width)  # [batch, width]
    last, parent = ids.flatten(1).gather(1, chosen), chosen // count

    # A hypothesis ends when its EOS ranks within the beam; at the limit, all of them do.
    rivals = scores.masked_fill(at_limit[:, None], -torch.inf)
    cutoff = torch.cat([rivals, endings], 1).topk(width).values[:, -1:]
    ends = (endings >= cutoff) & (endings > -torch.inf) & ~state["done"][:, None]
    ranked = (endings / length.to(endings.dtype) ** length_penalty).masked_fill(~ends, -torch.inf)
    score, winner = ranked.max(1)
    better = score > state["best_score"]
    finished = state["finished"] + ends.sum(1)

    sentence = torch.arange(batch, device=last.device)
    history = state["history"][sentence[:, None], parent]
    history.index_copy_(2, state["step"][None], last[..., None])
    visible = state["visible"][sentence[:, None], parent]
    step = length.clamp_max(history.shape[2] - 1)
    own = slots(state | {"step": step}).expand(batch, -1)
    return state | {
        "step": step,
        "scores": scores,
        "last": last,
        "history": history,
        "visible": visible.scatter_(2, own[..., None], True),
        "finished": finished,
        "best_score": score.maximum(state["best_score"]),
        "tokens": state["history"][sentence, winner].where(better[:, None], state["tokens"]),
        "done": state["done"] | at_limit | (finished >= width),
    }
