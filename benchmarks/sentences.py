"""Batches of real news sentences, made without a tokeniser: a token is a word or a mark."""

import os
import re
from collections import Counter
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.job import Pair
from benchmarks.process import ROOT
from natlab.data.read import read_aligned
from natlab.data.vocabulary import FIRST_WORD
from natlab.engine.batching import pack

TOKEN = re.compile(r"\w+|\S")
LONGEST, SKEW = 250, 1.5  # the usual cleaning of WMT data: tokens, and one side over the other
SHORTEST = 10  # to decode: with fewer words, mask-predict runs out of masks before pass 10


@cache
def news() -> list[tuple[str, ...]]:
    folder = Path(os.environ.get("NATLAB_DATA") or ROOT.parent / "shared/data") / "wmt-news-de-en"
    rows = read_aligned([folder / "train.de.gz", folder / "train.en.gz"])
    return [tuple(" ".join(side.split()) for side in row) for row in rows]


@cache
def pairs(vocabulary: int) -> list[Pair]:
    """Ids follow frequency, and wrap around where the vocabulary ends."""
    split = [(TOKEN.findall(source), TOKEN.findall(target)) for source, target in news()]
    counts = Counter(token for pair in split for side in pair for token in side)
    words = cycle(range(FIRST_WORD, vocabulary))
    ids = {token: next(words) for token, _ in counts.most_common()}
    return [
        ([ids[token] for token in source], [ids[token] for token in target])
        for source, target in split
        if 0 < max(len(source), len(target)) <= min(LONGEST, SKEW * min(len(source), len(target)))
    ]


def _quantiles[Item](items: list[Item], count: int) -> list[Item]:
    """A few items that stand for a sorted list better than a random few would."""
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def for_training(corpus: list[Pair], tokens: int, count: int, gpu: bool) -> list[list[Pair]]:
    """`count` of the batches that training would make of the whole corpus, short to long."""
    lengths = np.array([[len(side) + 2 for side in pair] for pair in corpus])
    batches = pack(lengths, tokens, np.random.default_rng(0), bucketed=gpu)
    batches.sort(key=lambda rows: lengths[rows].max())
    return [[corpus[row] for row in rows] for rows in _quantiles(batches, count)]


def for_decoding(corpus: list[Pair], size: int, count: int) -> list[list[Pair]]:
    """Each batch holds one length, as in a large sorted file, and its outputs must be as long as
    its sources. CTranslate2 can force only one length a batch."""
    lengths = _quantiles(sorted(len(source) for source, _ in corpus), count)
    return [
        list(islice(cycle((s, s) for s, _ in corpus if len(s) == max(length, SHORTEST)), size))
        for length in lengths
    ]
