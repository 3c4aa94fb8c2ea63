"""Every expected value of the kinds that natlab computes, from the published files."""

import csv
import random
from functools import cache

import pytest
from sacrebleu import CHRF

from natlab.data.codec import Languages
from natlab.data.read import read_lines
from natlab.data.synthetic import generate
from natlab.errors import UserError
from natlab.evaluation.cter import Compounds
from natlab.evaluation.repetition import repetition
from natlab.evaluation.surface import Scorer, score_once

SURFACE = {"bleu-13a": "bleu", "bleu-zh": "bleu", "bleu-moses": "bleu_moses", "chrf": "chrf"}


def languages(file):
    return Languages(source="xx", target=file.name.removesuffix(".gz").rpartition(".")[2])


@cache
def scorer(metric, *references):
    return Scorer(metric, [list(read_lines(file)) for file in references], languages(references[0]))


@cache
def repeats(file):
    return repetition(list(read_lines(file)), languages(file))


def measure(shared, row):
    file, metric = shared / row["file"], row["metric"].replace("-", "_").removesuffix("gram")
    references, lines = (
        [shared / name for name in row["reference"].split(",")],
        list(read_lines(file)),
    )
    if row["how"] in SURFACE:
        return scorer(SURFACE[row["how"]], *references)(lines)
    if row["how"] == "cter":
        tables = (references[0].with_name(name) for name in ("lexicon.tsv", "atom-classes.tsv"))
        return Compounds(references[0], *tables, len(lines)).error_rates(lines)[metric]
    return repeats(file)[metric]


@pytest.mark.parametrize(
    "how",
    [
        *(pytest.param(how, marks=[pytest.mark.slow] * (how == "chrf")) for how in SURFACE),
        "adjacent-moses",
        "ngram-moses",
        "cter",
    ],
)
def test_expected_values(shared, how):
    with (shared / "expected.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["how"] == how]
    assert rows
    for row in rows:
        digits = len(row["value"].partition(".")[2])
        assert f"{measure(shared, row).over():.{digits}f}" == row["value"], row


@pytest.mark.parametrize("references", [1, 3])
def test_chrf_statistics_are_sacrebleus_on_any_text(references):
    rng = random.Random(references)
    lines, *truths = (
        ["".join(rng.choices("aab \u00a0", k=rng.randint(0, 30))) for _ in range(300)]
        for _ in range(references + 1)
    )
    ours = Scorer("chrf", truths, Languages(source="de", target="en"))(lines)
    assert ours.statistics.tolist() == CHRF()._extract_corpus_statistics(lines, truths)


def test_scoring_in_chunks_changes_nothing():
    lines, references = (list(side) for side in zip(*generate("test", 600, 1), strict=True))
    pair = Languages(source="de", target="en")
    whole, chunked = (
        Scorer("chrf", [references], pair)(lines),
        score_once("chrf", lines, [references], pair),
    )
    assert (chunked.statistics == whole.statistics).all() and chunked.signature == whole.signature


def test_missing_hypotheses_are_refused():
    with pytest.raises(UserError, match="10 translations for 50 references"):
        Scorer("bleu", [["a b c d"] * 50], Languages(source="de", target="en"))(["a b c d"] * 10)


@pytest.mark.parametrize(
    "language, tokeniser",
    [("zh-CN", "zh"), ("jpn", "ja-mecab"), ("ko", "ko-mecab"), ("th", "char"), ("de", "13a")],
)
def test_the_target_language_picks_the_tokeniser(language, tokeniser):
    assert (
        f"|tok:{tokeniser}"
        in Scorer("bleu", [["a"]], Languages(source="en", target=language))(["a"]).signature
    )


def test_lowercased_moses_bleu_ignores_case_and_says_so():
    pair, lines = Languages(source="de", target="en"), ["It isn't a big dog, is it?"]
    cased, lowered = (
        Scorer(m, [lines], pair)([lines[0].upper()]) for m in ("bleu_moses", "bleu_moses_lc")
    )
    assert cased.over() < 20 and lowered.over() == pytest.approx(100)
    assert "case:lc" in lowered.signature and "tok:moses" in lowered.signature
