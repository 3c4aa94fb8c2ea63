"""Beam search with fixed shapes.

Hypotheses are never reordered in the decoder's cache, which would copy all of it at every step.
Each row of the beam writes to its own place, and "origins" says for each hypothesis and past step
which row wrote the keys that are its own.
"""

import torch
from torch import Tensor

from natlab.data.vocabulary import BOS, PAD
from natlab.networks.base import State
from natlab.ops.beam import collect_endings, continuations, descend, ranked_endings
from natlab.ops.select import take_rows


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
    length = state["step"] + 1
    at_limit = length >= state["limits"]  # there, every hypothesis ends
    scores, last, parents, endings = continuations(state["scores"], scores, ids)
    so_far = state["done"], state["finished"], state["best_score"], state["tokens"]
    finished, best_score, tokens = collect_endings(
        endings, scores, state["history"], length, at_limit, *so_far, length_penalty
    )
    if "ended" in state:
        _, ranks = ranked_endings(endings, scores, length, at_limit, state["done"], length_penalty)
        state = state | _best_ended(state, ranks, endings)
    history, origins = descend(state["history"], state["origins"], parents, last, state["step"])
    return state | {
        "step": length,
        "scores": scores,
        "last": last,
        "history": history,
        "origins": origins,
        "finished": finished,
        "best_score": best_score,
        "tokens": tokens,
        "done": state["done"] | at_limit | (finished >= ids.shape[1]),
    }


def keep_ended(state: State) -> State:
    """A started search that will keep a beam's worth of finished hypotheses, and not just one."""
    nothing = torch.full_like(state["scores"], -torch.inf)
    ended = torch.full_like(state["history"], PAD)
    return state | {"ended": ended, "ended_ranks": nothing, "ended_scores": nothing.clone()}


def _best_ended(state: State, ranks: Tensor, scores: Tensor) -> State:  # both [batch, width]
    """Of two that rank alike, the earlier comes first, as it does in `collect_endings`."""
    both = torch.cat([state["ended_ranks"], ranks], 1)
    order = both.argsort(dim=1, descending=True, stable=True)[:, : ranks.shape[1]]
    return {
        "ended": take_rows(torch.cat([state["ended"], state["history"]], 1), order),
        "ended_ranks": both.gather(1, order),
        "ended_scores": torch.cat([state["ended_scores"], scores], 1).gather(1, order),
    }
