"""CTC and DAT as wholes. Their dynamic programmes are tested against enumeration under ops."""

from itertools import combinations, groupby, pairwise

import numpy as np
import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import BLANK, BOS, EOS, MASK
from natlab.engine.decode import Searcher
from natlab.engine.journal import read_journal, select

PLAIN = {"glance_start": 0, "glance_end": 0}


def test_ctc_loss_mixes_torchs_own_with_smoothing():
    model, batch = tiny.model("ctc", **PLAIN), tiny.batch(tiny.pairs(4))
    inputs, lengths = model.masks(batch.source)
    log_probs = tiny.logits(model, model.frames(inputs, model.encode(batch.source))).log_softmax(-1)
    frames = lengths - 2
    nll = torch.nn.functional.ctc_loss(
        log_probs.transpose(0, 1), batch.target[:, 1:], frames, batch.lengths - 2, BLANK, "sum"
    )
    mean = torch.cat([row[:count] for row, count in zip(log_probs, frames, strict=True)]).mean()
    assert_close(model.loss(batch)["loss"], 0.9 * nll / frames.sum() - 0.1 * mean)


def test_ctc_reveals_the_target_in_order():
    model, batch = tiny.model("ctc", glance_start=1), tiny.batch(tiny.pairs(6))
    shown = []
    model.embedding.register_forward_pre_hook(lambda module, given: shown.append(given[0]))
    model.loss(batch)
    assert shown[-1].max() > BLANK
    for row, (_, target) in zip(shown[-1].tolist(), tiny.pairs(6), strict=True):
        places = [target.index(token) for token in row if token >= BLANK]
        assert places == sorted(places)


@pytest.mark.parametrize("name, skipped", [("ctc", 2), ("dat", 1)])
def test_targets_that_cannot_be_aligned_are_counted_and_skipped(name, skipped, tmp_path):
    # Two words give eight positions: room for six words, or for CTC four with two blanks between.
    examples = [([7, 8], t) for t in (range(7, 16), range(7, 13), [7, 7, 7, 8], [7, 7, 7, 7])]
    examples.append(([7] * 30, [8]))
    tiny.trainer(tmp_path, tiny.blueprint(name, upsample=2), examples, updates=3).run()
    events = read_journal(tmp_path / "journal.jsonl")
    (counts,) = select(events, "skipped")
    assert (counts["pairs"], counts["unaligned"], counts["too_long"]) == (5, skipped, 1)
    assert select(events, "loss")[-1]["overflows"] == 0


def small_graph(model, source):
    inputs, _ = model.masks(tiny.padded([source]))
    hidden, links = model.graph(inputs, model.encode(tiny.padded([source])))
    return tiny.logits(model, hidden)[0].log_softmax(-1), links[0]


@pytest.mark.parametrize("name", ["dat", "dat_star"])
def test_dat_loss_sums_every_path(name):
    model, target = tiny.model(name, upsample=2, **PLAIN), [BOS, 9, 10, EOS]
    log_probs, links = small_graph(model, [7, 8])
    paths = [(0, *middle, 7) for middle in combinations(range(1, 7), 2)]
    total = sum(
        log_probs[path, target].sum().exp() * links[path[:-1], path[1:]].prod() for path in paths
    )
    loss = model.loss(tiny.batch([([7, 8], target[1:-1])], smoothing=0))["loss"]
    assert_close(loss, -total.log() / 4)


@pytest.mark.parametrize("search, joint", [("viterbi", 0), ("joint_viterbi", 1)])
@torch.no_grad()
def test_dat_viterbi_writes_the_best_path(search, joint):
    model = tiny.model("dat", upsample=2)
    log_probs, links = small_graph(model, [7, 8])
    scores, words = log_probs[:, model.embedding.words].max(-1)
    scores[0], scores[7] = log_probs[0, BOS], log_probs[7, EOS]

    def rank(path):
        return (links[path[:-1], path[1:]].log().sum() + joint * scores[list(path)].sum()) / len(
            path
        ) ** 1.5

    paths = [(0, *middle, 7) for n in range(1, 7) for middle in combinations(range(1, 7), n)]
    expected = (words[list(max(paths, key=rank)[1:-1])] + model.embedding.words.start).tolist()
    assert tiny.translate(model, [[7, 8]], search=search, beta=1.5, merge_repeats=False) == [
        expected
    ]


def test_dat_shows_revealed_tokens_at_their_vertices():
    model, batch = tiny.model("dat", glance_start=1), tiny.batch(tiny.pairs(4))
    inputs, _ = model.masks(batch.source)
    path, revealed = model.objective.glance(model, batch, inputs, model.encode(batch.source))
    shown = []
    model.embedding.register_forward_pre_hook(lambda module, given: shown.append(given[0]))
    model.loss(batch)
    assert revealed.any() and (shown[-1] != inputs).sum() == revealed.sum()
    assert (inputs.gather(1, path)[revealed] == MASK).all()
    assert torch.equal(shown[-1].gather(1, path)[revealed], batch.target[revealed])


def test_dat_star_adds_two_square_matrices():
    plain, star = (sum(p.numel() for p in tiny.model(n).parameters()) for n in ("dat", "dat_star"))
    assert star - plain == 2 * tiny.SHAPE["dim"] ** 2


def test_the_saved_graph_spells_the_translation():
    model = tiny.model("dat")
    for output in Searcher(model, model.Decode(save_graph=True), tiny.CPU)(tiny.sentences(3)):
        graph = output.details
        along = [graph["tokens"][vertex][0] for vertex in graph["path"]]
        assert [token for token, _ in groupby(along)] == [BOS, *output.ids, EOS]
        assert all(a < b for a, b in pairwise(graph["path"]))
        np.testing.assert_allclose([graph["visits"][0], graph["visits"][-1]], 1)
