import numpy as np
import pytest
import sacrebleu

from natlab.data.codec import Languages
from natlab.data.synthetic import generate
from natlab.evaluation.measure import Measured, load_measures, save_measures
from natlab.evaluation.significance import RESAMPLES, Bootstrap
from natlab.evaluation.surface import Scorer

REFERENCES = [target for _, target in generate("test", 12, 1)]
PAIR = Languages(source="qaa", target="qab")


def damaged(every):
    return [
        " ".join(line.split()[2:]) if n % every == 0 else line for n, line in enumerate(REFERENCES)
    ]


def test_it_equals_scoring_each_resample_from_its_text():
    ours, theirs, rng = damaged(2), damaged(3), np.random.default_rng(7)
    bleu = sacrebleu.BLEU()

    def delta(rows):
        references = [[REFERENCES[row] for row in rows]]
        one, other = (
            bleu.corpus_score([lines[r] for r in rows], references) for lines in (ours, theirs)
        )
        return one.score - other.score

    whole, deltas = delta(range(12)), [delta(rng.integers(12, size=12)) for _ in range(RESAMPLES)]
    p = (1 + sum(d * whole <= 0 for d in deltas)) / 1001
    scorer = Scorer("bleu", [REFERENCES], PAIR)
    found = Bootstrap(7).compare(scorer(ours), scorer(theirs))
    assert found == pytest.approx((whole, *np.percentile(deltas, [2.5, 97.5]), p))
    assert 0.01 < p < 0.5
    assert Bootstrap(7).compare(scorer(theirs), scorer(ours)).p == found.p


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_a_copy_is_never_significant_and_a_damaged_copy_is(metric):
    scorer = Scorer(metric, [REFERENCES], PAIR)
    assert Bootstrap(1).compare(scorer(damaged(3)), scorer(damaged(3))) == (0, 0, 0, 1)
    assert Bootstrap(1).compare(scorer(damaged(1)), scorer(REFERENCES)).p == 1 / 1001


@pytest.mark.parametrize("kind, delta", [("mean", 1), ("sum", 2)])
def test_missing_scores_are_left_out_of_both_sides(kind, delta, tmp_path):
    ours, theirs = Measured.of(kind, [3, None, 5, 90], ""), Measured.of(kind, [2, 50, 4, None], "")
    save_measures(tmp_path / "m.npz", {("a", "t", "m"): ours})
    loaded = load_measures([tmp_path / "m.npz"])["a", "t", "m"]
    assert loaded.over() == (98 / 3 if kind == "mean" else 98)
    assert Bootstrap(1).compare(loaded, theirs)[:3] == (delta,) * 3
    assert Bootstrap(1).compare(ours, Measured.of(kind, [None, 1, None, None], "")) is None


def test_equal_systems_are_marked_about_as_rarely_as_the_level_implies():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(1)
    draws = (Measured.of("mean", rng.normal(size=100).tolist(), "") for _ in range(600))
    # Either side may lead, so p < 0.01 is met by 2% of pairs.
    assert np.mean([bootstrap.compare(one, next(draws)).p < 0.01 for one in draws]) < 0.05
