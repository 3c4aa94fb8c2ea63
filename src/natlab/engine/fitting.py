"""What a network learns of its corpus before training: the lengths that it needs, and the counts
of its tokens."""

import logging
import math
from typing import Any

import numpy as np

from natlab.data.shards import Corpus, Pairs
from natlab.methods.base import Blueprint
from natlab.parts.options import FITTED

SPANS, SPAN = 512, 128  # the pairs that are looked at, so that the time does not grow with a corpus
STRAY = 0.005  # so many of the pairs may lie beyond a limit: any large corpus has misaligned ones
STEP = 16  # a raised limit is a multiple of this


def _sample(corpus: Corpus) -> Pairs:
    starts = range(0, len(corpus), max(len(corpus) // SPANS, SPAN))
    return corpus.read((start, start + SPAN) for start in starts)


def target_counts(blueprint: Blueprint, corpus: Corpus) -> np.ndarray:  # [vocabulary]
    pairs = _sample(corpus)
    in_target = np.tile([False, True], len(pairs.lengths)).repeat(pairs.lengths.flatten())
    return np.bincount(pairs.ids[in_target], minlength=blueprint.vocabulary_size)


def fitted_lengths(blueprint: Blueprint, corpus: Corpus) -> dict[str, Any]:
    """The `model` settings to raise. None is left below a parent's."""
    lengths = _sample(corpus).lengths
    source, target = lengths[lengths.max(1) <= blueprint.shape.max_length].T
    needs = np.maximum(target - source + 1, source - target), target - 2 * source
    raised = {}
    # More classes cost nothing, but more slack slows every search that fails to end.
    for name, needed, share in zip(FITTED, needs, (1, 1 - STRAY), strict=True):
        given = getattr(blueprint.shape, name)
        value = max([given, *(getattr(p.shape, name) for p in blueprint.parents.values())])
        if (needed > value).sum() > STRAY * len(needed):
            value = math.ceil(np.quantile(needed, share, method="higher") / STEP) * STEP
        if value != given:
            raised[name] = value
            logging.info(f"model.{name} is raised to {value}, to fit the corpus and any parent.")
    return raised
