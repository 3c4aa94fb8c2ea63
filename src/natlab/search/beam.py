"""Beam search with fixed shapes.

Hypotheses are never reordered in the decoder's cache, which would copy all of it at every step.
Each row of the beam writes to its own place, and "origins" says for each hypothesis and past step
which row wrote the keys that are its own.
"""

import torch
from torch import Tensor

from natlab.data.vocabulary import BOS, PAD
from natlab.ops.select import take_rows

State = dict[str, Tensor]


def start_beam(
    limits: Tensor,  # [batch] the most tokens in a hypothesis, with EOS
    steps: int,  # at least the largest limit
    width: int,
    dtype: torch.dtype,  # of scores
) -> State:
    batch, device = len(limits), limits.device
    beam = torch.arange(width, device=device)
    scores = torch.zeros(batch, width, dtype=dtype, device=device)
    scores = scores.masked_fill(beam > 0, -torch.inf)  # the empty hypothesis stands only once
    return {
        "step": limits.new_zeros(()),
        "limits": limits,
        "scores": scores,
        "last": limits.new_full((batch, width), BOS),
        "history": limits.new_full((batch, width, steps), PAD),
        "origins": limits.new_zeros((batch, width, steps), dtype=torch.int32),
        "finished": torch.zeros_like(limits),
        "best_score": torch.full_like(scores[:, :1], -torch.inf),
        "tokens": limits.new_full((batch, steps), PAD),  # of the best finished hypothesis
        "done": torch.zeros_like(limits, dtype=torch.bool),
    }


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
    lowest = torch.finfo(cutoff.dtype).min  # so that an impossible hypothesis never ends
    ends = endings >= cutoff.clamp_min(lowest).masked_fill(state["done"][:, None], torch.inf)
    ranked = (endings / length.to(endings.dtype) ** length_penalty).masked_fill(~ends, -torch.inf)
    score, winner = ranked.max(1, keepdim=True)
    finished = state["finished"] + ends.sum(1)

    here = state["step"].expand(batch, width, 1)
    history = take_rows(state["history"], parent).scatter_(2, here, last[..., None])
    origins = take_rows(state["origins"], parent).scatter_(2, here, parent.int()[..., None])
    ended = take_rows(state["history"], winner)[:, 0]
    return state | {
        "step": length,
        "scores": scores,
        "last": last,
        "history": history,
        "origins": origins,
        "finished": finished,
        "best_score": score.maximum(state["best_score"]),
        "tokens": ended.where(score > state["best_score"], state["tokens"]),
        "done": state["done"] | at_limit | (finished >= width),
    }
