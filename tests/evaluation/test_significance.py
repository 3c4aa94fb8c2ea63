import random
from itertools import product

import numpy as np
import pytest
import sacrebleu

from natlab.data.codec import Languages
from natlab.data.synthetic import generate
from natlab.evaluation.measure import Measured, load_measures, save_measures
from natlab.evaluation.seeds import gap
from natlab.evaluation.significance import LEVEL, RESAMPLES, Bootstrap
from natlab.evaluation.surface import Scorer

REFERENCES = [target for _, target in generate("test", 12, 1)]
PAIR = Languages(source="qaa", target="qab")


def damaged(every):
    return [
        " ".join(line.split()[2:]) if n % every == 0 else line for n, line in enumerate(REFERENCES)
    ]


def test_the_interval_equals_scoring_each_resample_from_its_text():
    ours, theirs, rng = damaged(2), damaged(3), np.random.default_rng(7)
    bleu = sacrebleu.BLEU()

    def delta(rows):
        references = [[REFERENCES[row] for row in rows]]
        one, other = (
            bleu.corpus_score([lines[r] for r in rows], references) for lines in (ours, theirs)
        )
        return one.score - other.score

    whole, deltas = delta(range(12)), [delta(rng.integers(12, size=12)) for _ in range(RESAMPLES)]
    scorer = Scorer("bleu", [REFERENCES], PAIR)
    found = Bootstrap(7).compare(scorer(ours), scorer(theirs))
    assert found[:3] == pytest.approx((whole, *np.percentile(deltas, [2.5, 97.5])))
    assert Bootstrap(7).compare(scorer(theirs), scorer(ours)).p == found.p


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_a_copy_is_never_significant_and_a_damaged_copy_is(metric):
    scorer = Scorer(metric, [REFERENCES], PAIR)
    assert Bootstrap(1).compare(scorer(damaged(3)), scorer(damaged(3))) == (0, 0, 0, 1)
    assert Bootstrap(1).compare(scorer(damaged(1)), scorer(REFERENCES)).p < LEVEL


@pytest.mark.parametrize("kind, delta", [("mean", 1), ("sum", 2)])
def test_missing_scores_are_left_out_of_both_sides(kind, delta, tmp_path):
    ours, theirs = Measured.of(kind, [3, None, 5, 90], ""), Measured.of(kind, [2, 50, 4, None], "")
    save_measures(tmp_path / "m.npz", {("a", "t", "m"): ours})
    loaded = load_measures([tmp_path / "m.npz"])["a", "t", "m"]
    assert loaded.over() == (98 / 3 if kind == "mean" else 98)
    assert Bootstrap(1).compare(loaded, theirs)[:3] == (delta, None, None)
    assert Bootstrap(1).compare(ours, Measured.of(kind, [None, 1, None, None], "")) is None


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_p_is_the_share_of_all_exchanges_with_as_large_a_gap(metric):
    ours, theirs = damaged(2), damaged(3)
    scorer, gaps = Scorer(metric, [REFERENCES], PAIR), []
    oracle = {"bleu": sacrebleu.BLEU, "chrf": sacrebleu.CHRF}[metric](references=[REFERENCES])
    for sides in product(*({pair, pair[::-1]} for pair in zip(ours, theirs, strict=True))):
        one, other = (oracle.corpus_score(side, None).score for side in zip(*sides, strict=True))
        gaps.append(abs(one - other))
    found = Bootstrap(7).compare(scorer(ours), scorer(theirs))
    exact = np.mean(np.array(gaps) >= abs(found.delta) - 1e-9)
    assert 0.1 < exact < 0.9 and found.p == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_many_scores_at_once_are_sacrebleus(metric):
    rng = random.Random(0)
    lines = [" ".join(rng.choices("abc", k=rng.randrange(9))) for _ in range(600)]
    measured = Scorer(metric, [lines[:300]], PAIR)(lines[300:])
    oracle = {"bleu": sacrebleu.corpus_bleu, "chrf": sacrebleu.corpus_chrf}[metric]
    expected = [oracle([lines[300 + n]], [[lines[n]]]).score for n in range(300)]
    assert measured.from_sums(measured.statistics) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("sentences, rare", [(2, 0), (15, 0), (100, 0), (100, 1)])
def test_equal_systems_are_marked_no_more_often_than_the_level(sentences, rare):
    rng, marked = np.random.default_rng(0), []
    for trial in range(2000):
        values = rng.poisson(0.04, (2, sentences)) if rare else rng.normal(size=(2, sentences))
        pair = (Measured.of("sum" if rare else "mean", side.tolist(), "") for side in values)
        marked.append(Bootstrap(trial // 200).compare(*pair).p < LEVEL)
    assert np.mean(marked) < 0.0145  # two standard errors above the level
    assert rare or sentences < 15 or np.mean(marked) > 0.005


def test_one_sentence_shows_nothing():
    ours, theirs = Measured.of("mean", [90], ""), Measured.of("mean", [10], "")
    assert Bootstrap(1).compare(ours, theirs) == (80, None, None, 1)


@pytest.mark.parametrize("seeds", [2, 3])
@pytest.mark.parametrize("counts", [False, True])
def test_seed_gaps_between_equal_systems_are_as_rare_as_their_level(seeds, counts):
    rng, size = np.random.default_rng(0), (2000, 2, seeds)
    trials = rng.integers(2, size=size) if counts else rng.normal(size=size)
    assert np.mean([gap(*pair)[1] < 0.05 for pair in trials.tolist()]) < 0.05
