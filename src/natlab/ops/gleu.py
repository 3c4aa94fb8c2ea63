"""Sentence-level GLEU (Wu et al., 2016) on token ids."""

import torch
from torch import Tensor

from natlab.ops import shapes


def gleu(
    samples: Tensor,  # [batch, sample, time] ids, without BOS and EOS
    sample_lengths: Tensor,  # [batch, sample]
    references: Tensor,  # [batch, sample, time] ids, without BOS and EOS
    reference_lengths: Tensor,  # [batch, sample]
    order: int = 6,
) -> Tensor:  # [batch, sample] from 0 to 100; 0 if either side is empty
    """Clipped matches of 1- to `order`-grams, over the larger of the two n-gram counts."""
    # Entry (i, j) says whether the n-gram at i of the sample is also the n-gram at j.
    in_reference = (
        (samples[..., None] == references[..., None, :])
        & shapes.within(sample_lengths, samples.shape[-1])[..., None]
        & shapes.within(reference_lengths, references.shape[-1])[..., None, :]
    )
    earlier_in_sample = (samples[..., None] == samples[..., None, :]).tril(-1)

    longer = torch.maximum(sample_lengths, reference_lengths)
    matches, total = torch.zeros_like(longer), torch.zeros_like(longer)
    for n in range(order):
        # The k-th copy of an n-gram matches if the reference has at least k of them.
        matches += (_count(earlier_in_sample) < _count(in_reference)).sum(-1)
        total += (longer - n).clamp_min(0)
        in_reference, earlier_in_sample = _lengthen(in_reference), _lengthen(earlier_in_sample)
    return 100 * matches / total.clamp_min(1)


def _count(equal: Tensor) -> Tensor:
    """Sum the last axis in 16 bits: the default would first copy the input into 64."""
    return equal.sum(-1, dtype=torch.int16)


def _lengthen(equal: Tensor) -> Tensor:  # [..., i, j] -> [..., i - 1, j - 1]
    """Two (n+1)-grams are equal when their first n-grams are, and their last ones too."""
    return equal[..., :-1, :-1] & equal[..., 1:, 1:]
