"""N-best lists, drafts and forced scores, against the translation and against brute force."""

from itertools import combinations, groupby, product

import pytest
import tiny
import torch
from torch.testing import assert_close

from natlab.data.vocabulary import BLANK, BOS, EOS, FIRST_WORD, MASK
from natlab.methods import built_in, find_method
from natlab.methods.at import At
from natlab.methods.nat import Nat
from natlab.objectives.filling import FillAll, FillSome
from natlab.search.base import as_targets
from natlab.search.one_pass import OnePass

LISTING = [name for name in built_in() if find_method(name).has_candidates]
SCORING = [name for name in built_in() if find_method(name).has_likelihood]
SEARCHES = [(name, {}) for name in LISTING] + [
    ("at", {"beam": 1}),
    ("at", {"beam": 3, "length_penalty": 0.0}),
    ("nat", {"length_beam": 1, "merge_repeats": True}),
    ("iterative", {"length_beam": 1}),
    ("crf", {"length_beam": 1}),
    ("fertility", {"candidates": 12}),
    ("ctc", {"beam": 4, "length_penalty": 1.0}),
    ("dat", {"search": "beam", "beam": 6}),
    ("dat", {"search": "beam", "beam": 6, "merge_repeats": False}),
    ("dat", {"search": "viterbi", "merge_repeats": False}),
]
A, B = FIRST_WORD, FIRST_WORD + 1


def padded(rows):
    return as_targets([[list(row)] for row in rows], torch.device("cpu"))[:, 0]


def searched(model, start, source, decode):
    state, steps = start(source, decode), 0
    while "done" in state and not state["done"].all():
        steps += 1
        state = state | model.step(state, decode, steps)
    return state


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("name, options", SEARCHES, ids=str)
def test_the_first_candidate_is_the_translation_and_each_has_its_forced_score(name, options):
    model, sources = tiny.model(name).eval(), [[A], *tiny.sentences(2)]
    decode, source = model.Decode(**options), padded(sources)
    plain = model.finish(searched(model, model.start, source, decode), decode)
    found = model.candidates(searched(model, model.start_candidates, source, decode), decode, 3)

    assert [row[0].ids for row in found] == plain
    for one, row in zip(sources, found, strict=True):
        assert len({tuple(ids) for ids, _ in row}) == len(row) <= 3
        assert all(-torch.inf < score < 0 for _, score in row)
        if model.has_likelihood and not getattr(decode, "merge_repeats", False):
            forced = model.log_probability(padded([one] * len(row)), padded(c.ids for c in row))
            assert_close(forced.tolist(), [score for _, score in row])
    wide = [getattr(decode, key, 1) for key in ("length_beam", "candidates", "beam")]
    if max(wide) > 2 and getattr(decode, "search", "beam") == "beam":
        assert max(map(len, found)) == 3


def test_which_methods_have_a_likelihood():
    expected = {"at", "heads", "nat", "glat", "oaxe", "ctc", "nmla", "dat", "dat_star", "fa_dat"}
    assert set(SCORING) == expected


def test_a_rewritten_part_inherits_neither_candidates_nor_a_likelihood():
    def derived(parent, **own):
        return type("Derived", (parent,), own)

    def offers(method):
        return method.has_candidates, method.has_likelihood

    assert offers(derived(At)) == (True, True)
    assert offers(derived(At, loss=print)) == (True, False)
    assert offers(derived(At, finish=print)) == (False, True)
    assert offers(derived(derived(At, step=print))) == (False, False)
    assert offers(derived(At, start=print, candidates=print)) == (True, False)
    assert offers(derived(derived(Nat, start=print), search=OnePass())) == (False, False)
    assert offers(derived(Nat, objective=FillSome())) == (True, False)
    assert offers(derived(Nat, objective=derived(FillAll)())) == (True, False)
    assert offers(derived(Nat, search=derived(OnePass, start=print)())) == (False, True)


def distributions(model, hidden):
    return (hidden[0] @ model.embedding.weight.T).softmax(-1)


def test_one_pass_scores_the_length_and_each_word():
    model, source, words = tiny.model("glat").eval(), padded([[A, B]]), [B, B, A]
    memory = model.encode(source)
    chances = distributions(model, model.read(padded([[MASK] * 3]), memory))
    by_length = dict(zip(*(t[0].tolist() for t in model.length(memory)[::-1]), strict=True))
    expected = by_length[5] + chances[[1, 2, 3], words].log().sum()
    assert_close(model.log_probability(source, padded([words]))[0], expected)
    assert model.length.chances(memory, torch.tensor([[10**4]])) == -torch.inf


def test_ctc_scores_add_up_every_alignment():
    model, source = tiny.model("ctc").eval(), padded([[A]])
    chances = distributions(model, model.open(source)[0])
    targets = [(), (A,), (A, A), (A, B, A, B), (A, A, A), (A, B, A, B, A)]
    expected = dict.fromkeys(targets, chances.new_zeros(()))
    for symbols in product([BLANK, A, B], repeat=len(chances)):
        if (spelt := tuple(s for s, _ in groupby(symbols) if s != BLANK)) in expected:
            expected[spelt] = expected[spelt] + chances[range(len(chances)), symbols].prod()
    found = model.log_probability(source.expand(len(targets), -1), padded(targets))
    assert_close(found, torch.stack(list(expected.values())).log())


def test_dat_scores_add_up_every_path():
    model, source = tiny.model("dat", upsample=2).eval(), padded([[A]])
    hidden, links = model.graph(model.masks(source)[0], model.encode(source))
    chances, expected = distributions(model, hidden), []
    targets = [(), (A,), (A, A), (A, B, A, B), (A, B, A, B, A)]
    for words in targets:
        paths = [[0, *inner, 5] for inner in combinations(range(1, 5), len(words))]
        each = [
            chances[p, [BOS, *words, EOS]].prod() * links[0, p[:-1], p[1:]].prod() for p in paths
        ]
        expected.append(sum(each, chances.new_zeros(())))
    found = model.log_probability(source.expand(len(targets), -1), padded(targets))
    assert_close(found, torch.stack(expected).log())
