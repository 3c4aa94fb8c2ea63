import random
import re

import pytest

from natlab.data.classic import classic_language
from natlab.data.codec import Languages
from natlab.data.language_codes import (
    base_language,
    english_name,
    family,
    has_usual_script,
    is_real,
    is_unspaced,
)
from natlab.data.read import read_lines
from natlab.data.words import count_words, units
from natlab.evaluation.surface import score_once

SPELLINGS = {
    "zh": "zh cn chi zho cmn chinese Mandarin zh-TW zho_Hans ZH_cn",
    "pt": "pt-BR PT_br por portuguese",
    "de": "deu ger german Deutsch de-1996",
    "ja": "jp jpn",
    "cs": "cz cze ces",
    "nl": "nld dut nld_Latn",
    "ar": "arb_Arab",
    "he": "iw heb",
}


@pytest.mark.parametrize("language", SPELLINGS)
def test_a_language_is_known_however_it_is_written(language):
    assert {base_language(code) for code in SPELLINGS[language].split()} == {language}


@pytest.mark.parametrize(
    "code", ["qaa", "xx", "zz", "und", "src", "tgt", "noisy", "summary", "x" * 20]
)
def test_a_code_of_no_language_stays_as_it_is(code):
    assert base_language(f"{code}-A") == code and not is_real(code) and not is_unspaced(code)


def test_the_script_says_whether_words_have_spaces():
    assert all(map(is_unspaced, ["cn", "ja", "th", "km", "lao", "bo", "shn", "wuu", "mn-Tibt"]))
    assert not any(map(is_unspaced, ["ko", "vi", "am", "zh-Latn", "hi"]))


def test_any_text_may_be_asked_about():
    rng = random.Random(0)
    pieces = [
        "de",
        "x",
        "i",
        "und",
        "Latn",
        "1996",
        "cn",
        "zxx",
        "-",
        "_",
        " ",
        "é",
        "中",
        "\0",
        "7",
    ]
    for _ in range(2000):
        code = "".join(rng.choices(pieces, k=rng.randint(0, 4)))
        assert base_language(code) == base_language(code.upper()) and english_name(code)
        assert has_usual_script(code) or re.search("[-_]", code)
    assert has_usual_script("de-1996") and not has_usual_script("uz-Cyrl")


def test_varieties_are_of_one_family():
    assert family("ckb") == family("sdh") == family("kmr") == family("ku") != family("fa")
    assert family("nb") == family("nn") == family("no") != family("da")


def test_classic_settings_read_codes_as_their_stored_models_did():
    read = {"deu": "de", "ZHO_Hans": "zh", "cmn": "zh", "nld": "nld", "chi": "chi", "tl": "tl"}
    assert {code: classic_language(code) for code in read} == read


def test_chinese_scores_the_same_under_each_of_its_names():
    references, output = [["今天天气很好，我们去公园散步。"]], ["今天天气不错，我们去公园散步。"]
    found = [
        score_once("bleu", output, references, Languages(source="en", target=code))
        for code in ("zh", "cn", "chi", "chinese")
    ]
    assert len({(m.over(), m.signature) for m in found}) == 1 and found[0].over() > 50


@pytest.mark.parametrize("language", ["zh", "th", "km"])
def test_a_translation_without_spaces_has_about_as_many_words(shared, language):
    english, other = (
        sum(map(count_words, read_lines(shared / f"ntrex/test.{code}.gz")))
        for code in ("en", language)
    )
    assert 0.75 < other / english < 1.5


def test_units_keep_marks_with_their_letters():
    assert units("Ma\u0308nner, 3 हिन्दी iPhone手机 ที่นี่!") == [
        *["männer", "3", "हिन्दी", "iphone", "手", "机", "ที่", "นี่"]
    ]
