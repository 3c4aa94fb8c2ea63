"""A file that is not what it seems gives the clean file's result, or a message with the cause."""

import random
from unicodedata import normalize

import pytest

from natlab.config.texts import Texts
from natlab.data.codec import Languages
from natlab.data.direction import check_languages
from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.errors import UserError
from natlab.evaluation.surface import score_once

GERMAN = ["Zwei Männer gehen über die Straße.", "", "Ein Hund läuft.", "Ja.", "Es regnet heute."]
ENGLISH = ["Two men cross the street.", "", "A dog runs.", "Yes.", "It is raining today."]
TEST = TextSet(ENGLISH, [GERMAN])
PAIRS = "".join(f"{de}\t{en}\n" for de, en in zip(GERMAN, ENGLISH, strict=True))
DE_EN = Languages(source="de", target="en")


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "file"

    return saved


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize(
    "line", ["A dog runs.", "Männer", "Да", "Собака бежит.", "狗在跑。", "ਕੁੱਤਾ ਦੌੜਦਾ ਹੈ", "สุนัขวิ่ง"]
)
def test_wide_encodings_without_a_mark_are_named(saved, line, encoding):
    with pytest.raises(UserError, match=f"is in {encoding[:6].upper()}|not as UTF-16"):
        list(read_lines(saved(f"{line}\n".encode(encoding) * 5)))


def test_stray_nul_bytes_are_text(saved):
    lines = ["ab\0", "a \0 b", "\0\0\0", "one two\0three four"]
    assert list(read_lines(saved("\n".join(lines)))) == lines


@pytest.mark.parametrize(
    "content", ["a\rb", "a\rb\rc\n", "a\rb\rc\r\n\n", "a b\r" * 300_000], ids=len
)
def test_lines_that_end_in_cr_are_named(saved, content):
    with pytest.raises(UserError, match="CR alone"):
        list(read_lines(saved(content)))


def fairseq_log(tags="SHDP", lines=GERMAN, nbest=1):
    rows = ["2021-01-01 10:00:00 | INFO | fairseq_cli.generate | loading model"]
    for n in random.Random(0).sample(range(len(lines)), len(lines)):
        rows += [f"S-{n}\tsource", f"T-{n}\treference"] * ("S" in tags)
        for rank, line in enumerate([lines[n], "Worse."][:nbest]):
            pieces = line.replace("än", "ä@@ n").replace("un", "u@@ n")
            fields = {"H": f"-0.{rank}5\t{pieces}", "D": f"-1.5e-05\t{line}", "P": "-0.1 -0.2"}
            rows += [f"{tag}-{n}\t{fields[tag]}" for tag in fields if tag in tags]
    return "\n".join([*rows, *["Generate test with beam=5: BLEU4 = 1.00"] * ("S" in tags)])


@pytest.mark.parametrize(
    "content",
    [
        fairseq_log(),
        fairseq_log(nbest=2),
        fairseq_log("SHP", nbest=2),
        fairseq_log("H").partition("\n")[2],
        fairseq_log("D").replace("\t-1.5e-05", ""),
        fairseq_log("D").replace("\t", "   ").replace("\n", "\r\n"),
        fairseq_log("D", ["".join(f" ▁{w[:2]} {w[2:]}" for w in x.split())[1:] for x in GERMAN]),
        normalize("NFD", "\n".join(GERMAN)),
    ],
    ids=["whole", "n-best", "old", "grepped", "cut", "pasted", "sentencepiece", "decomposed"],
)
def test_these_outputs_read_as_the_clean_file(saved, content):
    assert TEST.read_outputs(saved(content)) == GERMAN


@pytest.mark.parametrize(
    "content, message",
    [
        (fairseq_log().replace("D-2", "X-2"), "fairseq log with 4 of 5 .* the id 2"),
        (fairseq_log(lines=GERMAN[:3]), "with 3 of 5 .* the id 3"),
        ("T-0\tJa.\nT-1\tNein.", "without translations"),
        ("H-999999999\t-0.5\tx", "the id 0"),
        (f"{fairseq_log()}\n{fairseq_log()}", r"line \d+: .* more than one run"),
        ("".join(f"-0.5\t{line}\n" for line in GERMAN), "a tab in most lines"),
    ],
    ids=["gap", "short", "references", "far", "twice", "scores"],
)
def test_these_outputs_are_refused(saved, content, message):
    with pytest.raises(UserError, match=message):
        TEST.read_outputs(saved(content))


def test_a_fairseq_log_is_no_reference_or_corpus(saved):
    with pytest.raises(UserError, match="is a log of fairseq"):
        TextSet.read({"source": None, "targets": [saved(fairseq_log("H"))]})


@pytest.mark.parametrize("metric", ["bleu", "chrf", "bleu_moses", "rouge"])
def test_decomposed_letters_cost_no_score_on_either_side(metric):
    apart = [normalize("NFD", line) for line in GERMAN]
    for output, reference in [(apart, GERMAN), (GERMAN, apart)]:
        found = score_once(metric, output, [reference], Languages(source="en", target="de"))
        assert found.over() == pytest.approx(100) and "unicode" in found.signature


def read_tsv_set(path, languages=DE_EN, **layout):
    return TextSet.read(Texts(languages, 1).spec({"tsv": str(path), **layout}, ("tests", "a")))


@pytest.mark.parametrize(
    "above, header, message",
    [
        ("de\ten\n", True, "line 1 .* names its columns. Add `header: true`\\."),
        ("Deutsch\tEnglisch\n", True, "line 1: .* names of columns"),
        ("deu_Latn\teng_Latn\n", True, "line 1: .* names of columns"),
        ("article\thighlights\n", True, "line 1: .* names of columns"),
        ("source_text\ttarget_text\n", True, "line 1: .* names of columns"),
        ("My corpus\t\n\t\nGerman\tEnglish\n", True, "line 3: .* names of columns"),
        ("Export\t2024-05-01\nsource\ttarget\n", True, "line 2: .* names of columns"),
        ("My corpus\t\n", 1, "line 1: .* a title"),
        ("My corpus\n\nSatz\tÜbertragung\n", 3, "line 1: .* a title"),
    ],
)
def test_titles_and_headers_are_never_pairs(saved, above, header, message):
    path = saved(above + PAIRS)
    with pytest.raises(UserError, match=message):
        read_tsv_set(path)
    assert read_tsv_set(path, header=header) == TextSet(GERMAN, [ENGLISH])


@pytest.mark.parametrize("names", ["en\tde", "English\tGerman", "eng\tdeu", "target\tsource"])
def test_a_header_in_the_other_order_is_named(saved, names):
    path = saved(f"{names}\n{PAIRS}")
    with pytest.raises(UserError, match=r"the source \(de\) is headed .* `columns: \[2, 1\]`"):
        read_tsv_set(path, header=True)
    assert read_tsv_set(path, header=True, columns=[2, 1]) == TextSet(ENGLISH, [GERMAN])


def test_an_empty_column_is_named(saved):
    with pytest.raises(UserError, match="Every source line"):
        read_tsv_set(saved("".join(f"\t{line}\n" for line in ENGLISH)))


@pytest.mark.parametrize("first", ["Deutsch\tGerman", "der\tthe", "Polnisch lernen\tLearn Polish"])
def test_words_that_resemble_languages_are_text(saved, first):
    assert read_tsv_set(saved(f"{first}\n{PAIRS}")).sources[1:] == GERMAN


@pytest.mark.parametrize("language", ["cs", "fa", "fr", "hi", "km", "th", "tr", "yo", "zh"])
def test_a_swapped_test_set_is_named_and_a_right_one_passes(shared, language):
    english, other = (list(read_lines(shared / f"ntrex/test.{x}.gz")) for x in ("en", language))
    into = Languages(source="en", target=language)
    for lines in (3, 500):
        assert not check_languages("news", TextSet(english[:lines], [other[:lines]]), into)
        with pytest.raises(
            UserError, match=r"news seems .* swapped.* reference looks like English"
        ):
            check_languages("news", TextSet(other[:lines], [english[:lines]]), into)
    (warning,) = check_languages("news", TextSet(english, [english]), into)
    assert "reference looks like English" in warning


def test_one_known_language_is_enough_to_see_a_swap(shared):
    english, other = (list(read_lines(shared / f"ntrex/test.{x}.gz")) for x in ("en", "yo"))
    unknown = Languages(source="en", target="ewe")
    check_languages("news", TextSet(english, [other]), unknown)
    with pytest.raises(UserError, match="swapped"):
        check_languages("news", TextSet(other, [english]), unknown)


@pytest.mark.parametrize("code", ["ch", "tw", "xx"])
def test_chinese_under_another_languages_code_is_named(code):
    text = TextSet(None, [["今天天气很好，我们去公园散步。"]])
    with pytest.raises(UserError, match="looks like Chinese, whose code is zh"):
        check_languages("news", text, Languages(source="en", target=code))


def test_segmented_chinese_has_its_spaces_under_any_code():
    text = TextSet(None, [["今天 天气 很 好 ， 我们 去 公园 散步 。"]])
    assert not check_languages("news", text, Languages(source="src", target="tgt"))


def test_pasting_two_windows_files_gives_a_sound_tsv(saved):
    pasted = PAIRS.replace("\t", "\r\t").replace("\n", "\r\n")
    assert read_tsv_set(saved(pasted)) == TextSet(GERMAN, [ENGLISH])


def test_one_line_that_resembles_fairseqs_makes_no_log(saved):
    lines = ["D-3 0.25 mg täglich", *GERMAN * 4]
    text = TextSet.read({"source": None, "targets": [path := saved("\n".join(lines))]})
    assert text.read_outputs(path) == text.references[0] == lines


@pytest.mark.parametrize("above, header", [("", None), ("from\tto\tsource\ttarget\n", True)])
def test_columns_that_give_each_pairs_languages_make_no_header(saved, above, header):
    long = ["Dieser Satz ist viel zu lang, um eine Spalte zu benennen."]
    sources = [*long * 3, "Ja.", *long * 6]
    rows = "".join(f"deu\teng\t{source}\tSo it is.\n" for source in sources)
    assert read_tsv_set(saved(above + rows), columns=[3, 4], header=header).sources == sources


def test_a_pair_below_the_header_is_not_taken_for_more_of_it(saved):
    found = read_tsv_set(saved("de\ten\nHund\tdog\nes\tit\nKatze\tcat\n"), header=True)
    assert found.sources == ["Hund", "es", "Katze"]


@pytest.mark.parametrize(
    "names, source, target", [("Norwegian\tEnglish", "nb", "en"), ("de\ten", "src", "tgt")]
)
def test_a_header_may_name_the_languages_in_another_way(saved, names, source, target):
    languages = Languages(source=source, target=target)
    assert read_tsv_set(saved(f"{names}\n{PAIRS}"), languages, header=True).sources == GERMAN


def test_a_header_that_names_a_third_language_can_be_overruled(saved):
    path, swedish = saved(f"se\ten\n{PAIRS}"), Languages(source="sv", target="en")
    with pytest.raises(UserError, match=r"\(sv\) is headed 'se'.* give `header: 1`"):
        read_tsv_set(path, swedish, header=True)
    assert read_tsv_set(path, swedish, header=1).sources == GERMAN
