"""From CTC frames to tokens."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from math import exp, inf, log1p

import torch.nn.functional as F
from torch import Tensor


def collapse(
    symbols: Tensor,  # [batch, frame] token ids or `blank`
    real: Tensor,  # [batch, frame] False at frames to ignore, on either side
    blank: int,
) -> Tensor:  # [batch, frame] True at the frames that survive
    """Merge adjacent equal symbols into the first of them, then delete blanks."""
    symbols = symbols.masked_fill(~real, blank)
    previous = F.pad(symbols, (1, 0), value=blank)[:, :-1]
    return (symbols != blank) & (symbols != previous)


def prefix_beam_search(
    blank_scores: Sequence[float],  # [frame] log P(blank)
    tokens: Sequence[Sequence[int]],  # [frame, candidate] ids; other tokens count as impossible
    scores: Sequence[Sequence[float]],  # [frame, candidate] their log-probabilities
    beam: int,
    length_penalty: float,
) -> list[list[int]]:
    """The beam's strings, best first by log p / length ** length_penalty; p sums alignments."""
    # For each prefix, the log-probabilities of ending in a blank and of ending in its last token.
    prefixes: dict[tuple[int, ...], list[float]] = {(): [0.0, -inf]}
    for blank_score, frame_tokens, frame_scores in zip(blank_scores, tokens, scores, strict=True):
        grown: dict[tuple[int, ...], list[float]] = defaultdict(lambda: [-inf, -inf])
        for prefix, (in_blank, in_token) in prefixes.items():
            total = log_add(in_blank, in_token)
            same = grown[prefix]
            same[0] = total + blank_score
            for token, score in zip(frame_tokens, frame_scores, strict=True):
                repeats = bool(prefix) and token == prefix[-1]
                if repeats:
                    same[1] = log_add(same[1], in_token + score)
                longer = grown[(*prefix, token)]
                longer[1] = log_add(longer[1], (in_blank if repeats else total) + score)
        prefixes = dict(nlargest(beam, grown.items(), key=lambda item: log_add(*item[1])))

    def rank(prefix: tuple[int, ...]) -> float:
        return log_add(*prefixes[prefix]) / max(len(prefix), 1) ** length_penalty

    possible = (prefix for prefix, ends in prefixes.items() if max(ends) > -inf)
    return [list(prefix) for prefix in sorted(possible, key=rank, reverse=True)] or [[]]


def log_add(a: float, b: float) -> float:
    """log(exp(a) + exp(b)), without underflow."""
    if a < b:
        a, b = b, a
    return a if b == -inf else a + log1p(exp(b - a))
