"""Whatever is drafted, the output is the AT's greedy one."""

import math
from collections import Counter
from itertools import islice

import pytest
import tiny
import torch

from natlab.data.bpe import Bpe, learn_codes
from natlab.data.codec import CODES, VOCABULARY, Codec, Languages, write_vocabulary
from natlab.data.read import read_aligned, read_lines
from natlab.data.vocabulary import EOS, FIRST_WORD, PAD, Vocabulary
from natlab.engine.decode import Searcher
from natlab.engine.device import ready
from natlab.files import write_lines

SOURCES = tiny.sentences(40, 1, 12, seed=3)


def verified(model, sources, batch_size=16, **decode):
    outputs = Searcher(model, model.Decode(**decode), tiny.CPU, batch_size)(sources)
    return [out.ids for out in outputs], [out.details["at_passes"] for out in outputs]


def drafting(judge, write):
    """A verifier whose drafts are `write(source, words accepted so far)`."""
    model = tiny.assembled("verify", draft=tiny.model("dat"), judge=judge)

    def propose(state, last, length):
        rows = zip(state["source"].tolist(), state["written"].tolist(), strict=True)
        drafts = (write([t for t in source if t >= FIRST_WORD], done) for source, done in rows)
        return torch.tensor([(draft + [PAD] * length)[:length] for draft in drafts])

    model.draft.propose = propose
    return model


@pytest.mark.parametrize("length", [1, 3, 16])
@pytest.mark.parametrize("kind", ["perfect", "empty", "wrong", "overlong"])
def test_any_draft_gives_greedy_in_the_passes_that_it_should(half_trained, kind, length):
    greedy = tiny.translate(half_trained, SOURCES, beam=1)
    truth = dict(zip(map(tuple, SOURCES), greedy, strict=True))

    def write(source, done):
        rest = truth[tuple(source)][done:]
        wrong = [FIRST_WORD + (token == FIRST_WORD) for token in rest]
        return {"perfect": rest, "empty": [], "wrong": wrong, "overlong": rest + [9] * 9}[kind]

    found, passes = verified(drafting(half_trained, write), SOURCES, draft_length=length)
    each = 1 if kind in ("empty", "wrong") else length + 1
    assert found == greedy and passes == [math.ceil((len(row) + 1) / each) for row in greedy]


@pytest.mark.parametrize("draft", ["dat", "ctc"])
@pytest.mark.parametrize("eos", [0.0, 30.0])
def test_a_judge_that_never_ends_or_ends_at_once_is_followed_too(draft, eos):
    judge = tiny.model("at")
    with torch.no_grad():
        judge.decoder.norm.bias += 1
        judge.embedding.weight[EOS] = eos - 1
    greedy = tiny.translate(judge, SOURCES, beam=1)
    assert [len(row) for row in greedy] == [1 if eos else 2 * len(s) + 13 for s in SOURCES]
    assert (
        verified(tiny.assembled("verify", draft=tiny.model(draft), judge=judge), SOURCES)[0]
        == greedy
    )


@pytest.mark.parametrize("top, margin", [(3, 1.0), (2, 9.0), (5, 0.0)])
def test_relaxed_acceptance_follows_its_rule(half_trained, top, margin):
    def write(source, done):
        return source[::-1][done:]

    def by_hand(source):
        memory, words, draft = half_trained.encode(tiny.padded([source])), [], write(source, 0)
        while len(words) < 2 * len(source) + 13:
            scores = tiny.logits(
                half_trained, half_trained.forced(memory, tiny.padded([words])[:, :-1])
            )[0, -1]
            best, ids = scores[FIRST_WORD : tiny.VOCABULARY].topk(top)
            if words and scores[EOS] >= best[0]:
                break
            near = (ids[best >= best[0] - margin] + FIRST_WORD).tolist()
            words.append(draft[0] if draft and draft[0] in near else near[0])
            draft = write(source, len(words))
        return words

    found = verified(drafting(half_trained, write), SOURCES, top=top, margin=margin)[0]
    assert found == list(map(by_hand, SOURCES))
    assert (found == tiny.translate(half_trained, SOURCES, beam=1)) == (not margin)


@pytest.mark.slow
def test_real_sentences_in_fp32_with_a_good_drafter_and_a_random_one(shared, tmp_path):
    folder, languages = shared / "multi30k-de-en", Languages(source="de", target="en")
    text = list(islice(read_aligned([folder / "train.de.gz", folder / "train.en.gz"]), 1500))
    counts = Counter(word for pair in text for side in pair for word in side.split())
    write_lines(tmp_path / CODES, learn_codes(counts, 600))
    write_vocabulary(
        tmp_path / VOCABULARY, languages, Vocabulary.build(counts, Bpe(tmp_path / CODES))
    )
    codec = Codec(tmp_path)
    sources, targets = ([codec.encode(pair[side]) for pair in text] for side in (0, 1))

    def plan(name):
        options = {"upsample": 2} if name == "dat" else {}
        return tiny.blueprint(
            name, {"max_length": 90, "decoder_layers": 1}, len(codec.vocabulary), **options
        )

    def trained(name, *sides):
        options = {"updates": 300, "batch_tokens": 400, "lr": 0.01, "warmup": 20, "average": 1}
        return tiny.trainer(tmp_path / name, plan(name), zip(*sides, strict=True), **options).run()

    judge = trained("at", sources, targets)
    unseen = list(map(codec.encode, islice(read_lines(folder / "valid.de"), 300)))
    # So small a judge often loops up to the length limit, which no drafter could span.
    pairs = zip(unseen, tiny.translate(judge, unseen, beam=1), strict=True)
    unseen, greedy = map(list, zip(*sorted(pairs, key=lambda pair: len(pair[1]))[:60], strict=True))
    assert len(set(map(tuple, greedy))) > 20
    for name in ("ctc", "dat"):
        passes = []
        # At this size, only a drafter that has studied these very sentences is good.
        for draft in (trained(name, unseen, greedy), plan(name).build()):
            model = ready(tiny.assembled("verify", draft=draft, judge=judge), "fp32", tiny.CPU)
            found, counted = verified(model, unseen)
            assert found == greedy and verified(model, unseen[:8], batch_size=1)[0] == greedy[:8]
            passes.append(sum(counted))
        assert passes[0] < 0.5 * passes[1]
