"""Checking a draft in one AT pass, and keeping what the AT would have written itself."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, PAD
from natlab.errors import between, not_negative
from natlab.networks.base import State
from natlab.networks.causal import Causal
from natlab.parts.transformer import Memory


@dataclass(frozen=True, kw_only=True)
class VerifyDecode:
    draft_length: int = 16  # tokens checked in one pass
    top: int = 1  # above 1, a draft token among so many of the AT's best is accepted too,
    margin: float = 1.0  # if it is within so many nats of the best

    def __post_init__(self) -> None:
        between(self, draft_length=(1, 256), top=(1, 256))
        not_negative(self, "margin")
        if self.top == 1 and self.margin != VerifyDecode.margin:
            raise ValueError("margin has no effect on exact verification. Set top too")


class Verdict(NamedTuple):
    changes: State
    new: Tensor  # [batch, draft + 1] the accepted tokens, then the AT's own
    counts: Tensor  # [batch] how many of them were written
    hidden: Tensor  # [batch, draft + 1, dim] the AT's states, each of which predicts one of them
    accepted: Tensor  # [batch, 1] the place of the AT's own


def start_verifying(judge: Causal, memory: Memory, decode: VerifyDecode) -> State:
    limit, lengths = judge.shape.length_limit, memory.real.sum(1)
    room, zeros = limit(memory.real.shape[1]) + decode.draft_length, lengths * 0
    return {
        **judge.caches(memory, 1, room),
        "limits": limit(lengths),
        "tokens": zeros.new_full((len(zeros), room), PAD),
        "written": zeros,
        "passes": zeros.clone(),
        "last": zeros + BOS,
        "done": zeros.bool(),
    }


def verify(
    judge: Causal,
    state: State,
    draft: Tensor,  # [batch, at most draft_length] any ids; only words can be accepted
    decode: VerifyDecode,
) -> Verdict:
    read = torch.cat([state["last"][:, None], draft], 1)  # [batch, new]
    index = torch.arange(read.shape[1], device=read.device)
    places, going = state["written"][:, None] + index, ~state["done"]
    hidden = judge.states_at(state, read, places, places + 1)
    wanted = (read != PAD) & going[:, None]
    # After each token: the logits of the `top` best words and of EOS; the words.
    scores, ids = judge.embedding.likeliest(hidden, wanted, decode.top, EOS, normalised=False)

    # The rules of the AT's own greedy search: at least one word, and EOS wins a tie.
    ends = (scores[..., -1] >= scores[..., 0]) & (places > 0)
    ends |= (places + 1 >= state["limits"][:, None]) | state["done"][:, None]
    draft = F.pad(draft, (0, 1), value=PAD)
    near = scores[..., :-1] >= scores[..., :1] - decode.margin
    agrees = ((ids == draft[..., None]) & near).any(-1) & ~ends
    accepted = ((~agrees).cumsum(1) == 0).sum(1, keepdim=True)
    new = draft.where(agrees, ids[..., 0])
    done = ends.gather(1, accepted)[:, 0]
    counts = accepted[:, 0] + ~done
    # The cache is not cropped: the next pass overwrites the rejected places.
    changes = {
        "tokens": state["tokens"].scatter(1, places, new.where(index < counts[:, None], PAD)),
        "written": state["written"] + counts,
        "passes": state["passes"] + going,
        "last": new.gather(1, accepted)[:, 0],
        "done": done,
    }
    return Verdict(changes, new, counts, hidden, accepted)


def passes_taken(state: State) -> list[dict[str, Any]]:
    """Beside each sentence's tokens, which are the passes that greedy search would take."""
    rows = zip(state["passes"].tolist(), state["written"].tolist(), strict=True)
    return [{"at_passes": passes, "output_tokens": words + 1} for passes, words in rows]
