"""The default filters favour no script, no language and no task."""

import random
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from natlab.config.presets import PRESETS
from natlab.data.codec import Languages
from natlab.data.filter import FilterOptions, PairFilter, key
from natlab.data.losses import check_losses
from natlab.data.read import read_lines
from natlab.data.usual import SAMPLE, Usual, sampled
from natlab.errors import UserError

MODERN = FilterOptions(**PRESETS["modern"]["filter"])
LENGTHS = replace(MODERN, language=False)
NTREX = ["en", "cs", "fa", "fr", "hi", "km", "th", "tr", "yo", "zh"]
SORANI = [
    ("ئەمڕۆ کەشوهەوا زۆر خۆشە و منداڵەکان لە باخچەکە یاری دەکەن.", "The weather is fine today."),
    ("پۆلیس دەڵێت لێکۆڵینەوە لە ڕووداوەکە بەردەوامە.", "The police say the inquiry goes on."),
]


@pytest.fixture(scope="module")
def ntrex(shared):
    return {
        code: [" ".join(line.split()) for line in read_lines(shared / f"ntrex/test.{code}.gz")]
        for code in NTREX
    }


def judged(pairs, source, target, options=MODERN):
    pairs, languages = list(pairs), Languages(source=source, target=target)
    judge = PairFilter(options, languages, set(), Usual.measure(pairs))
    return judge.reasons([(*pair, False) for pair in pairs])


def test_every_pair_of_languages_is_kept(ntrex):
    for one, other in combinations(NTREX, 2):
        reasons = judged(zip(ntrex[one], ntrex[other], strict=True), one, other)
        assert reasons.count(None) >= 0.98 * 500, (one, other, Counter(reasons))


@pytest.mark.parametrize("code", NTREX[1:])
def test_planted_misalignments_are_dropped_from_a_noisy_corpus(ntrex, code):
    """A fifth of the corpus is bad: a short line beside the translation of a long one."""
    english, other = ntrex["en"], ntrex[code]
    order = sorted(range(500), key=lambda n: len(english[n]))
    mixed = list(zip(order[:60], order[-60:], strict=True))
    planted = [(english[a], other[b]) for pair in mixed for a, b in (pair, pair[::-1])]
    reasons = judged([*planted, *zip(english, other, strict=True)], "en", code, LENGTHS)
    assert reasons[:120].count("length_ratio") >= 118 and reasons[120:].count(None) >= 490


@pytest.mark.parametrize("first, stretch", [(0x1200, 0.3), (0x1A20, 1), (0x11103, 4), (0x61, 3)])
def test_a_script_and_a_code_that_natlab_never_met_are_kept(ntrex, first, stretch):
    """English respelt with no spaces, in a script that takes `stretch` times the letters."""

    def respelt(line):
        letters = [chr(first + ord(c) % 26) for c in line if c != " "]
        return "".join((letters * 4)[: round(len(letters) * stretch)])

    pairs = [(line, respelt(line)) for line in ntrex["en"]]
    reasons = judged([(pairs[0][0] * 9, pairs[0][1]), *pairs], "en", "qaa", LENGTHS)
    assert reasons[0] == "length_ratio" and reasons.count(None) >= 495


@pytest.mark.parametrize(
    "file, code, kept",
    [("th", "th", 189), ("km", "khm", 103), ("zh", "chi", 99), ("hi", "ne", 150)],
)
def test_classic_keeps_the_pairs_that_stored_models_were_trained_on(ntrex, file, code, kept):
    pairs = zip(ntrex["en"], ntrex[file], strict=True)
    assert judged(pairs, "en", code, FilterOptions()).count(None) == kept


def test_a_variety_passes_under_its_languages_code_and_a_stranger_does_not():
    french = ("Le chien court dans le jardin avec les enfants.", "The dog runs in the garden.")
    options = replace(MODERN, length_ratio=False)
    assert judged([*SORANI, french], "ku", "en", options) == [None, None, "language"]
    assert judged(SORANI, "ckb", "eng", options) == [None, None]
    assert judged(SORANI, "ku", "en", FilterOptions()) == ["language"] * 2


def test_a_language_in_an_unusual_script_passes_with_a_warning(caplog):
    pairs = [("Main har roz subah jaldi uthta hoon.", "I get up early every morning.")]
    assert judged(pairs, "hi-Latn", "en") == [None] and "does not know 'hi-Latn'" in caplog.text


def test_corrections_and_summaries_are_kept(ntrex):
    lines, rng = ntrex["en"], random.Random(0)
    corrected = [(rng.choice([x, x.lower(), x.replace(" the ", " ")]), x) for x in lines]
    assert judged(corrected, "en", "en").count(None) >= 495
    summaries = [(" ".join(lines[n : n + rng.randint(5, 25)]), lines[n]) for n in range(300)]
    assert judged(summaries, "en-GB", "eng").count(None) >= 295
    limited = judged(summaries, "en", "en", replace(LENGTHS, max_words=200))
    assert limited.count("too_long") == sum(len(s.split()) > 200 for s, _ in summaries)


def test_the_sample_is_the_same_in_any_order():
    keys = np.array([key(str(n)) for n in range(10 * SAMPLE)] * 2, dtype=np.uint64)
    repeats = np.arange(len(keys)) >= 10 * SAMPLE
    chosen = [sorted(k[list(sampled(k, repeats))].tolist()) for k in (keys, keys[::-1])]
    assert chosen[0] == chosen[1] and len(chosen[0]) == pytest.approx(SAMPLE, rel=0.1)


def account(pairs, source, target, options=MODERN):
    reasons = judged(pairs, source, target, options)
    samples = {r: [p for p, x in zip(pairs, reasons, strict=True) if x == r][:5] for r in reasons}
    counts = Counter(reason or "kept" for reason in reasons)
    check_losses("corpus", counts, samples, options, Languages(source=source, target=target))


@pytest.mark.parametrize(
    "sides, cause",
    [
        (("fr", "en"), "source looks like French, not English.*may be swapped"),
        (("en", "cs"), r"\)\. The target looks like Czech, not French. Check .* codes"),
        (("en", "en"), "100 copied.*may be the same file"),
    ],
)
def test_dropping_most_of_a_corpus_stops_the_run_with_the_cause(ntrex, sides, cause):
    with pytest.raises(UserError, match=cause):
        account(list(zip(*(ntrex[side][:100] for side in sides), strict=True)), "en", "fr")


def test_a_loss_may_be_accepted_and_repeats_are_none(ntrex, caplog):
    pairs = list(zip(ntrex["en"], ntrex["fr"], strict=True))
    with pytest.raises(UserError, match=r"too_long.*max_words.*max_dropped"):
        account(pairs, "en", "fr", replace(LENGTHS, max_words=12))
    account(pairs, "en", "fr", replace(LENGTHS, max_words=12, max_dropped=1))
    assert "`too_long` drops" in caplog.text
    check_losses("c", {"kept": 1, "duplicate": 9}, {}, MODERN, Languages(source="a", target="b"))
    assert "`duplicate` drops 90% of c" in caplog.text
