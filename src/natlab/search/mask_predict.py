"""One round of mask-predict."""

from torch import Tensor

from natlab.data.vocabulary import MASK
from natlab.ops.select import lowest


def fill_and_remask(
    drafts: Tensor,  # [..., time] ids, with MASK where this pass predicted
    scores: Tensor,  # [..., time] each token's log-probability when it was predicted
    words: Tensor,  # [..., time] False at BOS, EOS and padding
    guess: tuple[Tensor, Tensor],  # this pass's log-probabilities and ids, [..., time]
    iteration: Tensor,  # scalar, from 1
    iterations: int,
) -> tuple[Tensor, Tensor]:  # drafts and scores
    masked = drafts == MASK
    scores, drafts = guess[0].where(masked, scores), guess[1].where(masked, drafts)
    count = words.sum(-1) * (iterations - iteration) // iterations
    return drafts.masked_fill(lowest(scores, words, count), MASK), scores
