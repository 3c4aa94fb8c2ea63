from collections import Counter
from itertools import islice

import numpy as np
import pytest
import tiny

from natlab.data.shards import Corpus, digest_shards, write_shard
from natlab.data.vocabulary import FIRST_WORD
from natlab.engine import batching
from natlab.engine.capture import bucket
from natlab.engine.recording import MOST_GRAPHS
from natlab.engine.tensors import load_tensors, save_tensors
from natlab.errors import UserError

PAIRS = [([100 + n, *source], target) for n, (source, target) in enumerate(tiny.pairs(500))]


def sharded(folder, edges):
    folders = [folder / f"{len(edges)}-{n}" for n in range(len(edges) - 1)]
    for shard, start, stop in zip(folders, edges, edges[1:], strict=False):
        write_shard(shard, PAIRS[start:stop])
    return folders


def stream(folders, tokens=80, seed=1, bucketed=False):
    batches = batching.Batches(Corpus(folders), tiny.model("at"), tokens, seed, lambda **_: None)
    batches.bucketed = bucketed
    return batches


def unpacked(batches):
    words = lambda row: row[row >= FIRST_WORD].tolist()  # noqa: E731
    return [list(zip(map(words, s), map(words, t), strict=True)) for s, t in batches]


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(batching, "BLOCK", 16)
    monkeypatch.setattr(batching, "WINDOW", 12)


def test_an_epoch_holds_every_pair_once_within_the_token_budget(tmp_path):
    batches = list(islice(stream(sharded(tmp_path, [0, 500])), 150))
    seen = [pair for batch in unpacked(batches) for pair in batch]
    assert sorted(seen[:500]) == sorted(seen[500:1000]) == PAIRS
    assert seen[:500] != seen[500:1000]
    assert all(side.size <= 80 for batch in batches for side in batch)


def test_sharding_changes_neither_the_batches_nor_the_hash(tmp_path):
    one, many = sharded(tmp_path, [0, 500]), sharded(tmp_path, [0, 0, 7, 7, 131, 500, 500])
    assert unpacked(islice(stream(one), 90)) == unpacked(islice(stream(many), 90))
    assert unpacked(islice(stream(one), 9)) != unpacked(islice(stream(one, seed=2), 9))
    assert digest_shards(one) == digest_shards(many)


@pytest.mark.parametrize("bucketed", [False, True])
def test_a_position_resumes_the_stream_anywhere(tmp_path, bucketed):
    folders = sharded(tmp_path, [0, 500])
    whole = stream(folders, bucketed=bucketed)
    positions, batches = zip(*((whole.position, b) for b in islice(whole, 70)), strict=True)
    for index in range(66):
        resumed = stream(folders, bucketed=bucketed)
        resumed.position = positions[index]
        assert unpacked(islice(resumed, 2)) == unpacked(batches[index + 1 : index + 3])


def test_a_corpus_that_does_not_fit_is_an_error(tmp_path):
    write_shard(tmp_path / "long", [([7] * 40, [8])])
    with pytest.raises(UserError, match="No training pair fits"):
        next(iter(stream([tmp_path / "long"])))


def test_real_lengths_need_little_padding():
    rng = np.random.default_rng(0)
    source = rng.gamma(4, 6, 30000) + 3
    lengths = np.stack([source, source * rng.normal(1, 0.12, 30000)], 1).astype(int).clip(3)
    padded = sum(
        lengths[rows].max(0).sum() * len(rows) for rows in batching.pack(lengths, 2048, rng)
    )
    assert padded < 1.05 * lengths.sum()


def test_a_gpu_pads_little_to_few_shapes_within_the_budget():
    rng = np.random.default_rng(0)
    source = rng.gamma(4, 6, 100_000) + 3
    lengths = np.stack([source, source * rng.normal(1, 0.12, 100_000)], 1).astype(int).clip(3)
    batches, shapes = batching.pack(lengths, 4096, rng, bucketed=True), Counter()
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    for rows in batches:
        sides = (np.empty((len(rows), width)) for width in lengths[rows].max(0))
        source, target = batching.filled(*sides, 4096)
        shapes[len(source), source.shape[1], target.shape[1]] += 1
    assert all(rows * max(widths) <= 4096 for rows, *widths in shapes)
    assert (
        sum(n * rows * sum(widths) for (rows, *widths), n in shapes.items()) < 1.06 * lengths.sum()
    )
    assert sum(n for _, n in shapes.most_common(MOST_GRAPHS)) > 0.95 * len(batches)


@pytest.mark.parametrize("bucketed", [True, None])
def test_a_training_resumes_on_the_batches_that_it_began_with(tmp_path, bucketed):
    """One began on a GPU and goes on on a CPU. The other's checkpoint does not say how it packs."""
    first, second = (tiny.trainer(tmp_path, tiny.blueprint("at"), tiny.pairs(90)) for _ in "12")
    first.progress.bucketed = first.batches.bucketed = bool(bucketed)
    second.progress.bucketed = second.batches.bucketed = not bucketed
    first.update()
    first._save()
    tensors, facts = load_tensors(first.checkpoints.last)
    save_tensors(first.checkpoints.last, tensors, facts.replace(', "bucketed": false', ""))
    second._resume()
    assert unpacked(islice(second.stream, 20)) == unpacked(islice(first.stream, 20))


def test_buckets_are_few_and_tight():
    assert all(size <= bucket(size, 8) <= size * 1.125 for size in range(1, 3000))
    assert sorted({bucket(size, 4, 4) for size in range(1, 65)}) == [
        4,
        8,
        12,
        16,
        20,
        24,
        28,
        32,
        40,
        48,
        56,
        64,
    ]
