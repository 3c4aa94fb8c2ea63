"""Apart from the TED corpus, every annotation here is made-up test data."""

import csv
import gzip
from statistics import fmean

import pytest
from openpyxl import Workbook, load_workbook

from natlab.errors import UserError
from natlab.evaluation.mqm import NO_ERROR, Annotation, MqmWeights, error_table, segment_scores
from natlab.evaluation.mqm_read import read_annotations
from natlab.evaluation.mqm_sheet import export_sheet

TED = "mqm-ted/mqm_ted_ende.tsv.gz"
WMT_HEADER = "system\tdoc\tseg_id\trater\tsource\ttarget\tcategory\tseverity\n"
SOURCES = ['Er sagt: "Grüß dich"; dann geht er.', " ", "Das Café ist zu.", "Danke."]
OUTPUTS = {
    "AT": ['He says, "Hello"; then he goes.', "", "The café is shut.", "Thanks."],
    "CTC": ["He says says hello", "", "The café is shut.", "nks Th"],
}
# Nothing is noted for "Thanks.", so AT has no score on that line.
VERDICTS = {
    'He says, "Hello"; then he goes.': [("No error", "")],
    "He says says hello": [("Accuracy/Addition", "major"), *[("Fluency/Punctuation", "minor")] * 2],
    "The café is shut.": [("Fluency/Register", "minor")],
    "nks Th": [("Non-translation", "")],
}
SCORES = {"AT": {0: 0, 2: 1}, "CTC": {0: pytest.approx(5.2), 2: 1, 3: 25}}


def exported(folder, sources=SOURCES, outputs=OUTPUTS, size=9, seed=1):
    export_sheet(folder, sources, outputs, size, seed)
    with (folder / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def save(path, rows, encoding="utf-8", **dialect):
    if path.suffix == ".xlsx":
        book = Workbook()
        sheet = book.create_sheet()  # not the first tab
        for row in rows:
            sheet.append(row)
        book.save(path)
    else:
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows(rows)
    return path


def read(*paths, sources=SOURCES, outputs=OUTPUTS):
    return read_annotations(paths, sources, outputs)


def scores(*paths, **study):
    return segment_scores(read(*paths, **study), MqmWeights())


def signed(rows, name):
    return [rows[0], *([*row[:6], name] for row in rows[1:])]


@pytest.fixture
def filled(tmp_path):
    head, *rows = exported(tmp_path)
    return [head] + [
        [*row[:3], *verdict, "", ""] for row in rows for verdict in VERDICTS.get(row[2], [("", "")])
    ]


@pytest.fixture(scope="module")
def ted(shared):
    return read(shared / TED, sources=None, outputs={})


def test_ted_system_scores(shared, ted):
    with (shared / "expected.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["how"] == "mqm"]
    assert {row["file"] for row in rows} == {TED}
    found = segment_scores(ted, MqmWeights())
    means = {f"mqm:{system}": fmean(lines.values()) for system, lines in found.items()}
    assert means == pytest.approx({row["metric"]: float(row["value"]) for row in rows}, abs=5e-4)


def test_ted_segment_scores(shared, ted):
    with gzip.open(shared / "mqm-ted/mqm_ted_ende.avg_seg_scores.tsv.gz", "rt") as file:
        rows = [line.replace("ref-A", "ref").split() for line in file][1:]
    published = {(system, int(n) - 1): -float(v) for system, v, n in rows if v != "None"}
    found = segment_scores(ted, MqmWeights())
    flat = {(system, line): v for system, lines in found.items() for line, v in lines.items()}
    assert flat == pytest.approx(published)


def test_ted_segments_are_found_by_their_source(shared, ted):
    with gzip.open(shared / TED, "rt", encoding="utf-8") as file:
        rows = [line.replace("<v>", "").replace("</v>", "").split("\t") for line in file][1:]
    sources = {int(row[3]) - 1: row[5] for row in rows}
    order = sorted(sources)  # has gaps, and some sentences recur
    found = read(shared / TED, sources=[sources[n] for n in order], outputs={})
    assert [a._replace(line=order[a.line]) for a in found] == ted


@pytest.mark.parametrize(("punctuation", "total"), [(1, 176.67), (0.1, 175.17)])
def test_total_of_li_et_al(punctuation, total):
    counts = {
        ("Accuracy/Omission", "major"): (30, 32, 34),
        ("Fluency/Grammar", "minor"): (15, 10, 20),
        ("Fluency/Punctuation", "minor"): (1, 2, 2),
    }
    annotations = [Annotation("AT", n, who, NO_ERROR, "") for n in range(40, 100) for who in "abc"]
    for kind, each in counts.items():
        for who, count in zip("abc", each, strict=True):
            annotations += [Annotation("AT", 40 + n, who, *kind) for n in range(count)]
    weights = MqmWeights(minor_punctuation=punctuation)
    table = error_table(annotations, weights)
    assert [row["count"] for row in table] == pytest.approx([32, 15, 5 / 3])
    assert round(sum(row["weighted"] for row in table), 2) == total
    assert round(sum(segment_scores(annotations, weights)["AT"].values()), 2) == total


@pytest.mark.parametrize("weight", [-1, float("nan")])
def test_impossible_weight(weight):
    with pytest.raises(ValueError, match=r"^minor_punctuation "):
        MqmWeights(minor_punctuation=weight)


@pytest.mark.parametrize("untidy", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.xlsx", {}),
        ("a.csv", {"lineterminator": "\n"}),
        ("a.csv", {"encoding": "utf-8-sig", "quoting": csv.QUOTE_ALL}),
        ("a.csv", {"encoding": "utf-8-sig", "delimiter": ";"}),
        ("a.csv", {"encoding": "cp1252", "delimiter": ";"}),
        ("a.tsv", {"delimiter": "\t"}),
        ("a.txt", {"encoding": "utf-16", "delimiter": "\t"}),
    ],
)
def test_round_trip(tmp_path, filled, name, options, untidy):
    rows = signed(filled, "Jürgen")
    if untidy:
        rows = [["a note;\nmore", *(f"{cell.upper()} " for cell in row[::-1])] for row in rows]
        rows = [['MQM, "round" 1'], [], *rows[:3], [""] * 8, *rows[3:], []]
    path = save(tmp_path / name, rows, **options)
    assert scores(path) == SCORES
    assert {a.annotator for a in read(path)} == {"jürgen"}


def test_chinese_code_page_and_wide_letters(tmp_path, filled):
    rows = [[row[0], row[3], row[4], "亐"] for row in filled]
    assert scores(save(tmp_path / "a.csv", rows, encoding="gbk")) == SCORES
    rows = [[cell.replace("major", "ｍａｊｏｒ") for cell in row] for row in filled]
    assert scores(save(tmp_path / "a.csv", rows)) == SCORES


def test_exported_workbook_filled_in_place(tmp_path, filled):
    book = load_workbook(tmp_path / "sheet.xlsx")
    sheet = book["Annotations"]
    menus = [menu.formula1 for menu in sheet.data_validations.dataValidation]
    assert len(menus) == 2 and max(map(len, menus)) <= 255  # Excel's limit
    assert book.sheetnames == ["Annotations", "Instructions"]
    for row in filled[1:]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert scores(tmp_path / "a.xlsx") == SCORES


def test_sample_is_seeded_and_blind(tmp_path):
    sources = [f"Satz {n}" if n % 5 else "" for n in range(100)]
    outputs = {s: [f"{t} {n}" for n in range(100)] for s, t in {"AT": "x", "CTC": "y"}.items()}
    outputs["DAT"] = outputs["AT"]
    rows = exported(tmp_path, sources, outputs, 30)
    workbook = load_workbook(tmp_path / "sheet.xlsx")["Annotations"].values
    assert [[cell or "" for cell in row] for row in workbook] == rows
    first, second = rows[1::2], rows[2::2]
    assert [row[1] for row in first] == [row[1] for row in second]
    assert len({row[1] for row in first} - {""}) == 30
    assert {row[2][0] for row in first} == {"x", "y"}
    assert not any(cell for row in rows[1:] for cell in row[3:])
    # Neither the systems' names nor their order leaves a trace.
    assert exported(tmp_path, sources, {"p": outputs["CTC"], "q": outputs["AT"]}, 30) == rows
    assert exported(tmp_path, sources, outputs, 30, seed=2) != rows


def test_translations_stay_text(tmp_path):
    texts = ["=1+1", "+1", "- Yes", "@a", "\t=A1", "#N/A", "a\x00\x1b\r\uffffb", ""]
    study = {"sources": ["=B1"] * len(texts), "outputs": {"AT": texts}}
    head, *rows = exported(tmp_path, **study)
    assert not any(cell.strip().startswith(tuple("=+-@")) for row in rows for cell in row)
    cells = load_workbook(tmp_path / "sheet.xlsx")["Annotations"]["C"][1:-1]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [cell.value for cell in cells[:4]] == texts[:4]
    path = save(tmp_path / "a.csv", [head, *([*row[:3], "omission", "Major"] for row in rows)])
    assert scores(path, **study) == {"AT": dict.fromkeys(range(len(texts)), 5)}


def test_files_are_annotators_and_blank_rows_are_no_verdict(tmp_path, filled):
    lenient = [filled[0], *([*row[:3], "no error"] for row in filled if row[2] == "nks Th")]
    (tmp_path / "other").mkdir()
    paths = save(tmp_path / "a.csv", filled), save(tmp_path / "other/a.csv", lenient)
    assert scores(*paths) == SCORES | {"CTC": SCORES["CTC"] | {3: 12.5}}


def test_one_name_stands_for_the_file_but_two_do_not(tmp_path, filled):
    filled[1][6] = "A"
    assert {a.annotator for a in read(save(tmp_path / "a.csv", filled))} == {"a"}
    filled[2][6] = "B"
    with pytest.raises(UserError, match="row 4: no annotator"):
        read(save(tmp_path / "a.csv", filled))


def test_joined_files_are_not_one_person_s_errors(tmp_path, filled):
    path = tmp_path / "a.csv"
    assert scores(save(path, signed(filled, "A") + signed(filled, "B"))) == SCORES
    ordered = sorted(filled[1:])
    assert scores(save(path, [filled[0], *ordered[:-1], filled[0], ordered[-1]])) == SCORES
    with pytest.raises(UserError, match=f"also judged above the header in row {len(filled) + 1}"):
        read(save(path, filled + filled))


def test_copies_count_once(tmp_path, filled, caplog):
    path = save(tmp_path / "a.csv", filled)
    assert read(path, path, save(tmp_path / "a.xlsx", filled)) == read(path)
    named = [save(tmp_path / name, signed(filled, "A")) for name in ("b.csv", "c.xlsx")]
    assert read(*named) == read(named[0])
    caplog.clear()
    assert scores(path, save(tmp_path / "copy.csv", filled)) == SCORES
    assert "copy.csv has the same annotations as" in caplog.text
    filled[1][3:5] = "Spelling", "minor"
    with pytest.raises(UserError, match=r"a\.csv and .*a\.xlsx.* differ on line 1 "):
        read(path, save(tmp_path / "a.xlsx", filled))


def test_changed_translations_are_left_out(tmp_path, filled, caplog):
    path = save(tmp_path / "a.csv", filled)
    assert scores(path, outputs={"new": OUTPUTS["AT"]}) == {"new": SCORES["AT"]}
    assert "left out 4 of 6 annotations" in caplog.text
    with pytest.raises(UserError, match="No annotation in"):
        read(path, sources=["Anders."], outputs={"AT": ["Other."]})
    with pytest.raises(UserError, match="No annotation in"):
        read(tmp_path / "sheet.xlsx")
    with pytest.raises(UserError, match="with source sentences"):
        read(path, sources=None)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({3: "Fluency/Gramar"}, "Did you mean 'Fluency/Grammar'"),
        ({3: "omision"}, "Did you mean 'Omission'"),
        ({3: ""}, "no category"),
        ({4: "majr"}, "Did you mean 'major'"),
        ({4: ""}, "no severity"),
        ({3: "No error"}, "cannot be minor"),
        ({0: ""}, "not an id"),
    ],
)
def test_bad_row(tmp_path, filled, name, cells, message):
    row = dict(enumerate([*filled[1][:3], "Grammar", "minor"])) | cells
    with pytest.raises(UserError, match=f"{name}.*, row 4: .*{message}"):
        read(save(tmp_path / name, [["Title"], [], filled[0], list(row.values())]))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", None, "Cannot read"),
        ("a.csv", b"", "no header row"),
        ("a.xls", bytes(range(256)), "no header row"),
        ("a.xlsx", b"PK\x03\x04cut", "Cannot read"),
        ("a.tsv.gz", gzip.compress(b"text", mtime=0)[:-5], "Cannot read"),
        ("a.csv", b'id,category,severity\n"x,,\ny,,\n', "row 2: .*quotation mark"),
        ("a.csv", b"id,category,severity,Category\n", "two columns"),
        ("a.csv", b"id,category,severity,Category 2,Severity 2\n", "two columns"),
        ("a.tsv", f"{WMT_HEADER}AT\td\tx\tr\ts\tt\tOther\tMajor".encode(), "row 2: seg_id"),
        ("a.tsv", f"{WMT_HEADER}AT\td\t1\tr\ts\tt\tOther\tMayor".encode(), "row 2: .*'major'"),
    ],
)
def test_bad_file(tmp_path, name, data, message):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)


def test_wmt_table(tmp_path, caplog):
    path = tmp_path / "wmt.tsv"
    path.write_text(
        WMT_HEADER + 'at\td\t7\tr1\tDas <v>Café</v> ist zu.\t"Shut\tNon-translation!\tMajor\n'
        'at\td\t7\tr2\tDas Café ist zu.\t"Shut\tStyle/Awkward\tNeutral\n'
        "Else\td\t8\tr1\tDanke.\tTa.\tStyle/Awkward\tMinor\n"
        "Else\td\t9\tr1\tFremd.\tOdd.\tNo-error\tNo-error\n",
        encoding="utf-8",
    )
    assert scores(path) == {"AT": {2: 12.5}, "Else": {3: 1}}
    assert "left out 1 of 4 annotations" in caplog.text
    assert scores(path, path, sources=None) == {"AT": {6: 12.5}, "Else": {7: 1, 8: 0}}


def test_wmt_table_that_a_spreadsheet_has_quoted(tmp_path):
    row = ["at", "d", "7", "r1", "Das Café ist zu.", '"Shut', "Style/Awkward", "Minor"]
    path = save(
        tmp_path / "wmt.tsv", [WMT_HEADER.split(), row], delimiter="\t", quoting=csv.QUOTE_ALL
    )
    assert scores(path) == {"AT": {2: 1}}


def test_wmt23_table(tmp_path, caplog):
    header = WMT_HEADER.replace("seg_id", "docSegId\tglobalSegId")
    verdicts = [
        "Source issue\tMajor",
        "Accuracy/Creative Reinterpretation\tMinor",
        "Found\tHOTW-test",
        "Fluency/Grammar\tMinor",
    ]
    rows = "".join(f"AT\td\t1\t4\tr\tDanke.\t<v>Thanks</v> .\t{v}\n" for v in verdicts)
    (path := tmp_path / "wmt.tsv").write_text(header + rows, encoding="utf-8")
    assert scores(path) == scores(path, sources=None) == {"AT": {3: 1}}
    assert not caplog.text
    scores(path, outputs={"AT": OUTPUTS["CTC"]})
    assert "row 2: the target is not what the study's 'AT' wrote" in caplog.text
