from statistics import fmean

import pytest
from rouge_score.rouge_scorer import RougeScorer

from natlab.data.codec import Languages
from natlab.data.read import read_lines
from natlab.evaluation.surface import score_once

LANGUAGES = Languages(source="en", target="en")


@pytest.mark.parametrize("name, theirs", [("rouge", "rougeL"), ("rouge1",) * 2, ("rouge2",) * 2])
def test_english_scores_as_in_the_library(shared, name, theirs):
    names = ["systems/uedin.en", "test.ref-a.en", "test.ref-b.en"]
    rows = zip(*(read_lines(shared / "wmt21-de-en" / file) for file in names), strict=True)
    rows = [row for row in rows if "".join(row).isascii()][:200]
    library = RougeScorer([theirs])
    expected = fmean(library.score_multi(rest, line)[theirs].fmeasure for line, *rest in rows)
    output, *references = map(list, zip(*rows, strict=True))
    assert score_once(name, output, references, LANGUAGES).over() == pytest.approx(100 * expected)


@pytest.mark.parametrize(
    "output, reference, expected",
    [
        ("Die Männer", "die Minner", 50),
        ("кошка сидит дома", "Кошка спит дома.", 200 / 3),
        ("मैं घर जाता हूँ", "मैं घर जाती हूँ।", 75),
        ("我喜欢猫。", "我喜欢狗", 75),
        ("ที่นี่", "ที่นา", 40),
        ("", "Yes.", 0),
    ],
)
def test_every_script_is_scored(output, reference, expected):
    assert score_once("rouge", [output], [[reference]], LANGUAGES).over() == pytest.approx(expected)


def test_a_line_without_a_reference_has_no_score():
    found = score_once("rouge", ["a b", "c", "d"], [["a b", "", ""], ["", "", "d"]], LANGUAGES)
    assert found.over() == 100 and found.present.tolist() == [True, False, True]


def test_turkish_capitals_match_their_own_small_letters():
    turkish = Languages(source="en", target="tr")
    assert score_once("rouge", ["iyi ırmak"], [["İyi Irmak"]], turkish).over() == 100
