"""Block diffusion, against one plain pass for each block."""

import math

import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import EOS, FIRST_WORD, MASK
from natlab.engine.decode import Searcher

SOURCES = tiny.sentences(6, 1, 5, seed=3)


def last_block(model, memory, tokens):
    """The states of the last block of a list of ids, with no cache and no second copy."""
    size = model.options.block
    blocks = torch.arange(len(tokens)) // size
    visible = (blocks <= blocks[:, None])[None]
    return model.decoder(model.embedding(torch.tensor([tokens])), visible, memory)[0, -size:]


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize("size", [1, 3, 12])
@torch.no_grad()
def test_one_pass_equals_a_pass_for_each_block(size, modern):
    """So no block sees its own answers. Size 1 is left to right, and 12 one masked pass."""
    model = tiny.model("blocks", block=size, modern=modern)
    memory, clean = model.encode(tiny.padded(SOURCES[:1])), torch.randint(6, 26, (1, 12))
    noised = clean.masked_fill(torch.rand(1, 12) < 0.6, MASK)
    apart = [
        last_block(model, memory, [*clean[0, :at].tolist(), *noised[0, at : at + size].tolist()])
        for at in range(0, 12, size)
    ]
    assert_close(model.denoised(memory, noised, clean)[0], torch.cat(apart))


def test_each_count_of_masks_is_as_likely_and_only_masks_are_scored():
    model, seen = tiny.model("blocks", {"decoder_layers": 1}, block=4), []
    denoised = model.denoised
    model.denoised = lambda *given: seen.append((*given[1:], denoised(*given))) or seen[0][2]
    batch = tiny.batch([([7], [8, 9, 10, 11, 12])] * 300 + [([7], [8] * 9)], smoothing=0.0)
    loss, (noised, clean, hidden) = model.loss(batch)["loss"], seen[0]

    assert clean[0].tolist() == [8, 9, 10, 11, 12] + [EOS] * 7
    counts = (noised == MASK).view(-1, 3, 4).sum(2)
    assert not counts[:-1, 2].any() and counts[-1].all()
    assert_close(
        counts[:, :2].flatten().bincount() / 602, torch.tensor([0] + [0.25] * 4), atol=0.06, rtol=0
    )
    losses = -tiny.logits(model, hidden).log_softmax(-1).gather(2, clean[..., None])
    assert_close(loss, losses[noised == MASK].mean())


def by_hand(model, source, iterations, threshold):
    memory, size = model.encode(tiny.padded([source])), model.options.block
    words, passes, most = [], 0, 2 * len(source) + 13
    while EOS not in words:
        block = [MASK if len(words) + n < most else EOS for n in range(size)]
        for left in range(iterations, 0, -1):
            passes += 1
            scores = tiny.logits(model, last_block(model, memory, words + block)).softmax(-1)
            guesses = []
            for n in (n for n in range(size) if block[n] == MASK):
                allowed = [EOS] * bool(words or n) + [*range(FIRST_WORD, tiny.VOCABULARY)]
                token = max(allowed, key=scores[n].tolist().__getitem__)
                guesses.append((float(scores[n, token]), n, token))
            for rank, (chance, n, token) in enumerate(sorted(guesses, reverse=True)):
                if rank < math.ceil(len(guesses) / left) or chance > threshold:
                    block[n] = token
            if EOS in block:
                block = (block[: block.index(EOS)] + [EOS] * size)[:size]
            if MASK not in block:
                break
        words += block
    return words[: words.index(EOS)], passes


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize(
    "size, iterations, threshold", [(1, 3, 1), (3, 1, 1), (4, 3, 1), (4, 4, 0.3), (32, 5, 0.5)]
)
@torch.no_grad()
def test_the_cached_search_equals_a_plain_loop(size, iterations, threshold, modern):
    model = tiny.restless(
        "blocks", tiny.VOCABULARY, {"decoder_layers": 2}, block=size, modern=modern
    )
    model.double().embedding.weight[EOS] *= 1 + modern  # so that some end before their limit
    decode = model.Decode(iterations=iterations, threshold=threshold)
    found = [(o.ids, o.details["passes"]) for o in Searcher(model, decode, tiny.CPU)(SOURCES)]
    assert found == [by_hand(model, source, iterations, threshold) for source in SOURCES]
    assert len({token for ids, _ in found for token in ids}) > 2
