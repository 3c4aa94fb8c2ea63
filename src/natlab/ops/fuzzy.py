"""Expected bigram overlap with a reference: of a DAT's graph (Ma et al., 2023), or CTC's frames."""

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BLANK
from natlab.ops.dag import visit_probabilities
from natlab.ops.shapes import interior, within


def expected_bigrams(
    emissions: Tensor,  # [batch, vertex, token] log P_j(y_t)
    links: Tensor,  # [batch, vertex, vertex], zero from the last vertex and to or from padding
) -> tuple[Tensor, Tensor]:  # [batch, token - 1] of each (y_t, y_t+1); [batch] the expected length
    visits, emitted = visit_probabilities(links), emissions.exp()
    counts = (visits[..., None] * emitted[..., :-1] * (links @ emitted[..., 1:])).sum(1)
    return counts, visits.sum(1)


def fuzzy_overlap(
    emissions: Tensor,  # [batch, vertex, token]
    links: Tensor,  # [batch, vertex, vertex]
    target: Tensor,  # [batch, token] with BOS and EOS
    lengths: Tensor,  # [batch]
) -> Tensor:  # [batch] clipped bigram precision times the brevity penalty; 1 at best
    counts, expected = expected_bigrams(emissions, links)
    matches = clipped_matches(counts, target, lengths)
    return torch.exp((1 - lengths / expected).clamp_max(0)) * matches / (expected - 1)


def clipped_matches(
    counts: Tensor,  # [batch, token - 1] how often each of the target's bigrams is expected
    target: Tensor,  # [batch, token] with BOS and EOS
    lengths: Tensor,  # [batch]
) -> Tensor:  # [batch]
    real = within(lengths - 1, counts.shape[1])
    equal = target[:, :, None] == target[:, None]
    occurrences = (equal[:, :-1, :-1] & equal[:, 1:, 1:]).sum(-1).to(counts.dtype)
    # A bigram that the reference has n times is clipped at n, and each of the n takes its share.
    return (counts.minimum(occurrences) / occurrences).where(real, 0).sum(1)


def collapsed_bigrams(
    probabilities: Tensor,  # [batch, frame, vocab] of CTC's frames
    real: Tensor,  # [batch, frame]
    target: Tensor,  # [batch, token] with BOS and EOS
    lengths: Tensor,  # [batch]
) -> tuple[Tensor, Tensor]:  # [batch, token - 1] of each (y_t, y_t+1); [batch] the expected words
    """Expectations over the collapsed output, set between a BOS and an EOS."""
    wanted = F.pad(target, (1, 0), value=BLANK)[:, None].expand(-1, real.shape[1], -1)
    picked = probabilities.gather(2, wanted)
    blank = picked[..., 0].where(real, 1)
    same = (probabilities * probabilities.roll(1, 1)).sum(-1)[:, 1:] - blank[:, 1:] * blank[:, :-1]
    words = (1 - blank).sum(1) - same.where(real[:, 1:], 0).sum(1)

    # Two more frames, which are sure of BOS and of EOS.
    place = torch.arange(target.shape[1], device=target.device)
    first, last = ((place == at[:, None, None]).to(picked) for at in (0 * lengths, lengths - 1))
    inside = real[..., None] & interior(lengths, len(place))[:, None]
    emitted = torch.cat([first, picked[..., 1:].where(inside, 0), last], 1)
    # [batch, i, j] the chance that every frame between i and j is blank.
    log_blank = F.pad(blank.clamp_min(1e-30).log(), (2, 0))  # at j, that of frame j - 1
    links = log_blank[:, None].expand(-1, emitted.shape[1], -1).triu(2).cumsum(2).exp().triu(1)
    counts = (emitted[..., :-1] * (links @ emitted[..., 1:])).sum(1)
    merged = (emitted[:, :-1, :-1] * emitted[:, 1:, 1:]).sum(1)
    return counts - merged * (target[:, :-1] == target[:, 1:]), words
