"""Romanian has one spelling of ș and ț, whichever a file uses."""

import pytest
import sacrebleu
from studies import ROOT

from natlab.config import Study, load_study
from natlab.data.codec import Languages, write_vocabulary
from natlab.data.options import TextOptions
from natlab.data.read import read_lines
from natlab.data.vocabulary import Vocabulary
from natlab.evaluation.surface import score_once

COMMA, CEDILLA = "Știți că ȚARA și orașul cresc.", "Ştiţi că ŢARA şi oraşul cresc."


def languages(source="en", target="ro", **settings):
    systems = {"theirs": {"outputs": {"test": __file__}}}
    given = {"name": "s", "tests": {"test": {}}, "systems": systems}
    return Study(given | {"source": source, "target": target} | settings).languages


@pytest.mark.parametrize("tokeniser", ["exact", "moses", "sentencepiece"])
@pytest.mark.parametrize("code", ["ro", "ron", "ro-MD"])
def test_both_spellings_give_the_same_tokens_in_romanian_alone(tokeniser, code):
    turkish, romanian = languages("tr", code, text={"tokeniser": tokeniser}).tokenisers()
    for line in (CEDILLA, CEDILLA.replace("ş", "s\u0327")):
        assert romanian.split_source(line) == romanian.split_source(COMMA)
        assert romanian.join(romanian.split(line)) == COMMA
    assert turkish.join(turkish.split(CEDILLA)) == CEDILLA


def test_a_perfect_output_with_cedillas_scores_100_on_wmt16(shared):
    pair = load_study(ROOT / "config/wmt16-en-ro.yaml").languages
    references = list(read_lines(shared / "wmt16-en-ro/test.ro.gz"))
    output = [line.translate(str.maketrans("șțȘȚ", "şţŞŢ")) for line in references]
    assert sacrebleu.corpus_bleu(output, [references]).score == pytest.approx(82.4, abs=0.05)
    found = score_once("bleu", output, [references], pair)
    assert found.over() == pytest.approx(100) and "spelling:comma-below" in found.signature
    assert "spelling" not in score_once("bleu", references[:9], [references[:9]], pair).signature


def test_classic_and_other_languages_keep_their_tokens_and_their_vocabulary_file(tmp_path):
    assert "şi" in languages(preset="classic").tokenisers()[1].split(CEDILLA)
    for comma_below, target in [(False, "ro"), (True, "tr")]:
        pair = Languages(source="en", target=target, text=TextOptions(comma_below=comma_below))
        write_vocabulary(tmp_path / "v.json", pair, Vocabulary([]))
        assert "comma_below" not in (tmp_path / "v.json").read_text()
