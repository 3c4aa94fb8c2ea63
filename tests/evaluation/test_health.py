import random
import re
from collections import defaultdict
from pathlib import Path
from unicodedata import normalize

import pytest
from inline import made
from sacremoses import MosesDetokenizer

from natlab.data.codec import Languages
from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.data.synthetic import generate
from natlab.evaluation.health import OutputCheck, check_together
from natlab.files import write_lines
from natlab.publish.faults import faults
from natlab.publish.results import Results


def check(text, source="de", target="en"):
    return OutputCheck(text, Languages(source=source, target=target))


def read(path):
    return list(read_lines(path))


def counts(findings):
    return {finding.check: finding.count for finding in findings if finding.count}


def test_the_file_that_is_furthest_off_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {f"s{size}": ["a" * size] * 4 for size in (100, 77, 0, 200, 55, 125)}
    for name, lines in (files | {"gap": ["", *["a" * 130] * 3]}).items():
        write_lines(Path(name), lines)
    systems = {name: {"outputs": {"t": name}} for name in ["gap", *files]}
    study = {"name": "s", "source": "qaa", "target": "qab", "tests": {"t": {"target": "s100"}}}
    run = made(study | {"systems": systems}, "results/s/health.tsv")
    ranked = [(row["check"], row["system"]) for row in faults(Results(run.layout.settings))]
    assert ranked[:7] == [
        *(("empty", name) for name in ("s0", "gap")),
        *(("length_ratio", f"s{size}") for size in (0, 200, 55, 77, 125)),
    ]


def test_health_blames_only_what_the_system_did():
    sources = ["eins zwei drei", "", "mail @@ <unk>", "New York City", "vier", "fünf", "sechs"]
    references = ["one two three", "", "mail @@ <unk>", "New York City", "four", "five", "six"]
    text = TextSet(sources, [references])
    assert counts(check(text)(references)) == {}
    faulty = [*sources[:4], " ", "fi@@ ve", "six " * 20]
    expected = {
        "copied_source": 1,
        "empty": 1,
        "special_tokens": 1,
        "odd_length": 1,
        "length_ratio": 7,
    }
    assert counts(check(text)(faulty)) == expected


def test_health_finds_the_published_faults(shared):
    def outputs(domain):
        files = sorted((shared / "nat-vs-at/domains-de-en" / domain).iterdir())
        return {file.name.partition(".")[0]: list(read_lines(file)) for file in files}

    files = {
        "source": shared / "wmt21-de-en/test.de",
        "targets": [shared / "wmt21-de-en/test.ref-a.en"],
    }
    for system, expected in [("cmlm", {"special_tokens": 125}), ("at", {})]:
        lines = list(read_lines(shared / f"nat-vs-at/wmt21-de-en/kd/{system}.en"))
        assert counts(check(TextSet.read(files))(lines)) == expected
    assert counts(check(TextSet(None, []))(outputs("it")["cmlm"]))["empty"] == 545
    together = check_together(outputs("koran"))
    assert counts(together["ctc"]) == {"identical": 1995, "line_count": 1995} and not counts(
        together["at"]
    )


@pytest.fixture(scope="module")
def news(shared):
    folder = shared / "wmt21-de-en"
    return check(TextSet(read(folder / "test.de"), [read(folder / "test.ref-a.en")]))


@pytest.mark.slow
def test_sound_outputs_get_no_finding(shared, news):
    """Every published output that has a reference. Those with a finding do hold an empty line or
    <unk>, and have no other."""

    def checked(judge, pattern, prepare=str):
        files = sorted(shared.glob(pattern))
        for lines in (list(map(prepare, read(file))) for file in files):
            expected = {
                "empty": sum(not line.strip() for line in lines),
                "special_tokens": sum("<unk>" in line.lower() for line in lines),
            }
            assert counts(judge(lines)) == {name: n for name, n in expected.items() if n}
        return len(files)

    joiner = MosesDetokenizer("en")
    romanian = TextSet(None, [read(shared / "nat-vs-at/wmt16-en-ro/ref.ro.gz")])
    english, chinese = (read(shared / f"cognition-en-zh/cg-test.{x}.gz") for x in ("en", "zh"))
    assert [
        checked(news, "wmt21-de-en/systems/*"),
        checked(news, "wmt21-de-en/test.ref-b.en"),
        checked(news, "nat-vs-at/wmt21-de-en/*/*"),
        checked(news, "nat-vs-at/noise-de-en/*/*", lambda line: joiner.detokenize(line.split())),
        checked(check(romanian, "en", "ro"), "nat-vs-at/wmt16-en-ro/*/*"),
        checked(check(TextSet(english, [chinese]), "en", "zh"), "nat-vs-at/cognition-en-zh/*"),
    ] == [6, 1, 6, 21, 12, 2]


def test_outputs_without_a_reference_get_only_the_findings_that_they_show(shared):
    judge, files = check(TextSet(None, [])), sorted(shared.glob("nat-vs-at/domains-de-en/*/*"))
    for lines in map(read, files):
        found = counts(judge([line.replace("&", "") for line in lines]))
        assert found.pop("empty", 0) == sum(not line.strip() for line in lines)
        assert found.pop("special_tokens", 0) <= sum("<" in x or "@" in x for x in lines)
        assert not found
    assert len(files) == 35


def test_the_outputs_that_mqm_judged_get_no_false_finding(shared):
    """One system has written SentencePiece's unknown word in place of a letter, twice."""
    header, *rows = (line.split("\t") for line in read(shared / "mqm-ted/mqm_ted_ende.tsv.gz"))
    texts = defaultdict(dict)
    for row in (dict(zip(header, row, strict=False)) for row in rows):
        for name, side in [(row["system"], "target"), ("source", "source")]:
            texts[name][int(row["seg_id"])] = re.sub("</?v>", "", row[side])
    texts = {name: [lines[n] for n in sorted(lines)] for name, lines in texts.items()}
    judge = check(TextSet(texts.pop("source"), [texts.pop("ref")]), "en", "de")
    assert counts(judge(texts.pop("eTranslation"))) == {"special_tokens": 2}
    assert [counts(judge(lines)) for lines in texts.values()] == [{}] * 12


def test_a_slip_is_found_where_it_starts(shared, news):
    lines = read(shared / "nat-vs-at/wmt21-de-en/kd/nat.en")
    for slipped, said in [
        (
            [*lines[:500], *lines[501:], "End."],
            "501 to 999, each matches the reference 1 line below",
        ),
        (
            [*lines[:992], "Oh.", *lines[992:-1]],
            "994 to 1,000, each matches the reference 1 line ab",
        ),
        (
            [*lines[:40], *lines[42:50], "A.", "B.", *lines[50:]],
            "each matches the reference 2 lines below",
        ),
        (sorted(lines, key=len), "is it sorted"),
    ]:
        (found,) = (finding for finding in news(slipped) if finding.check == "out_of_order")
        assert found.count and said in found.detail


@pytest.mark.parametrize("language", ["zh", "th", "km", "hi", "tr"])
def test_slips_and_copies_are_found_in_any_script(shared, language):
    english, other = (read(shared / f"ntrex/test.{code}.gz") for code in ("en", language))
    rng = random.Random(0)
    output = ["".join(c for c in line if rng.random() > 0.1) for line in other]
    into = check(TextSet(english, [other]), "en", language)
    assert counts(into(output)) == {}
    assert 190 <= counts(into([*output[:300], *output[301:], "."]))["out_of_order"] <= 200
    out_of = check(TextSet(other, [english]), language, "en")
    assert counts(out_of([normalize("NFD", line) for line in other]))["copied_source"] > 480


def test_a_system_that_has_learnt_nothing_is_not_out_of_order():
    sources, references = map(list, zip(*generate("test", 300, 1), strict=True))
    rng, stock = random.Random(0), [target for _, target in generate("other", 20, 1)]
    judge = check(TextSet(sources, [references]))
    assert "out_of_order" not in counts(judge(rng.choices(stock, k=300)))


def test_tokens_and_lower_case_are_found(shared, news):
    assert counts(news(read(shared / "nat-vs-at/noise-de-en/replace/at.en")))["tokenised"] > 800
    lower = [line.lower() for line in read(shared / "wmt21-de-en/systems/uedin.en")]
    assert counts(news(lower)) == {"lowercased": 1000}


def test_a_corrector_may_leave_lines_alone_but_not_all():
    sources = [f"he go to school number {n}" for n in range(9)]
    references = [line.replace("go", "goes") for line in sources]
    judge = check(TextSet(sources, [references]), "en", "en")
    assert counts(judge(references[:2] + sources[2:])) == {}
    assert counts(judge(sources)) == {"copied_source": 9}


@pytest.mark.parametrize("line", ["A dog runs \uffed.", "A \u2047 runs.", "A d<0xC3><0xB8>g runs."])
def test_the_marks_of_every_tokeniser_are_found(line):
    text = TextSet(["Ein Hund läuft."], [["A dog runs."]])
    assert counts(check(text)([line]))["special_tokens"] == 1
