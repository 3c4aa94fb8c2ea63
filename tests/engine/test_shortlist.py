from collections import Counter, defaultdict

import numpy as np
import pytest
import tiny
import torch

from natlab.data import lexicon
from natlab.data.lexicon import Lexicon, learn_lexicon, load_lexicon, save_lexicon
from natlab.data.shards import Corpus, write_shard
from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, PAD
from natlab.engine.decode import Searcher
from natlab.errors import UserError
from natlab.methods import built_in

WORDS = np.arange(FIRST_WORD, tiny.VOCABULARY)
SOURCES = [[], *tiny.sentences(9, 1, 4)]


def suggesting(count, common=6):
    """Each source word suggests `count` of the words that are not common."""
    rng = np.random.default_rng(0)
    rows = [rng.permutation(WORDS[common:])[:count] for _ in range(tiny.VOCABULARY)]
    rows[PAD][:] = PAD
    return Lexicon(np.arange(FIRST_WORD + common), np.array(rows))


def translate(model, words, batch_size=128, **decode):
    searcher = Searcher(model, model.Decode(**decode), tiny.CPU, batch_size, words)
    return [output.ids for output in searcher(SOURCES)]


def test_the_lexicon_is_that_of_ibm_model_1(tmp_path, monkeypatch):
    pairs = [(source, [t % 17 + FIRST_WORD for t in target]) for source, target in tiny.pairs(60)]
    chance = defaultdict(lambda: 1.0)
    for _ in range(lexicon.ROUNDS):
        counts, totals = Counter(), Counter()
        for source, target in pairs:
            for t in target:
                for s in [BOS, *source, EOS]:
                    share = chance[s, t] / sum(chance[other, t] for other in [BOS, *source, EOS])
                    counts[s, t] += share
                    totals[s] += share
        chance = {(s, t): count / totals[s] for (s, t), count in counts.items()}

    monkeypatch.setattr(lexicon, "COMMON", 2)
    monkeypatch.setattr(lexicon, "CHUNK", 7)
    write_shard(tmp_path / "ids", [*pairs, ([7] * 200, [8] * 200)])
    always, suggested = learn_lexicon(Corpus([tmp_path / "ids"]), tiny.VOCABULARY, 3)
    frequency = Counter(t for _, target in pairs for t in target)
    assert [frequency[t] for t in always[FIRST_WORD:]] == [n for _, n in frequency.most_common(2)]
    for s in WORDS:
        others = sorted((p for (a, t), p in chance.items() if a == s and t not in (*always, s)))
        assert [chance[s, t] for t in suggested[s, 1:]] == pytest.approx(others[::-1][:3])
        assert suggested[s, 0] == (PAD if s in always else s)


@pytest.mark.parametrize("name", built_in())
def test_every_method_keeps_to_each_sentences_list_whatever_the_batch(name):
    model, words = tiny.restless(name, tiny.VOCABULARY).double(), suggesting(2, common=3)
    narrow = {"beam": 3} if name == "at" else {}  # as narrow as the shortest list
    found = translate(model, words, **narrow)
    for source, row in zip(SOURCES, found, strict=True):
        assert set(row) <= {*words.always, *words.suggested[[BOS, *source, EOS]].flat}
    assert translate(model, words, 1, **narrow) == found != translate(model, None, **narrow)


@pytest.mark.parametrize(
    "name, decode", [("at", {"beam": 1}), ("ctc", {}), ("verify", {})], ids=str
)
def test_a_list_of_every_word_changes_no_choice(name, decode):
    model = tiny.restless(name, tiny.VOCABULARY).double()
    assert translate(model, suggesting(14), **decode) == translate(model, None, **decode)


@torch.no_grad()
def test_scores_are_normalised_over_the_list():
    model, words = tiny.model("at"), suggesting(2)
    searcher = Searcher(model, model.Decode(beam=3), tiny.CPU, lexicon=words)
    source = tiny.padded([[7, 9]])
    state = searcher.route.step(searcher.route.start(source), 1)
    listed = sorted({*words.always[1:], *words.suggested[source[0]].flat})
    logits = tiny.logits(model, model.forced(model.encode(source), source[:, :1]))[0, 0, listed]
    torch.testing.assert_close(
        state["scores"][0], logits.log_softmax(0)[FIRST_WORD - 1 :].topk(3)[0]
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["at", "nat"])
def test_it_is_compiled_too(name):
    model, words = tiny.restless(name, tiny.VOCABULARY), suggesting(2)
    expected, searcher = translate(model, words), tiny.compiled(model, 4, lexicon=words)
    assert [output.ids for output in searcher(SOURCES)] == expected
    assert searcher.route.name == "ONNX Runtime"


def test_another_vocabularys_file_and_a_broken_one_are_refused(tmp_path, codec, monkeypatch):
    save_lexicon(file := tmp_path / "list.npz", suggesting(2), codec)
    assert (load_lexicon(file, codec).suggested == suggesting(2).suggested).all()
    monkeypatch.setattr(codec, "digest", lambda: "another")
    with pytest.raises(UserError, match="another vocabulary"):
        load_lexicon(file, codec)
    for content in (file.read_bytes()[:200], b"", b"Hund\tdog\n"):
        file.write_bytes(content)
        with pytest.raises(UserError, match="is not a shortlist"):
            load_lexicon(file, codec)
