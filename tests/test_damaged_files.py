"""natlab's own readers give back what was written, and meet anything else with a UserError."""

import csv
import gzip
import io
import random
import re
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from capped import capped

from natlab.data.markup import Column, check_order
from natlab.data.read import read_tsv
from natlab.errors import UserError
from natlab.evaluation.mqm import CATEGORIES, NON_TRANSLATION, SEVERITIES
from natlab.evaluation.mqm_read import read_annotations
from natlab.evaluation.mqm_sheet import WIDTHS, row_id, write_workbook

FILE = Path("file")
WORDS = ["a", "Tür", "猫", "👍🏽", "&", "&amp;", "&#65;", "<", ">", "<seg>", "</seg>", "<doc>", '"']
WORDS += ['""', "'", ",", ";", "=1", "<!--", "-->", "<![CDATA[", "\\"]
WMT = "system\tseg_id\trater\tsource\tcategory\tseverity\n"
HEAD = "id,category,severity"
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content):
    FILE.write_bytes(content if isinstance(content, bytes) else content.encode())
    return FILE


def sentences(rng, count=4):
    return [" ".join(rng.choices(WORDS, k=rng.randint(1, 6))) for _ in range(count)]


def segments(lines, rng):
    """Escaped in any of XML's ways."""
    ways = [
        escape,
        lambda line: "".join(f"&#{ord(c)};" for c in line),
        lambda line: f"<!-- c -->{escape(line)}",
        lambda line: escape(line) if re.search("</?(seg|doc)", line) else f"<![CDATA[{line}]]>",
    ]
    return [f'<seg id="{n}">{rng.choice(ways)(line)}</seg>\n' for n, line in enumerate(lines, 1)]


def wmt_xml(lines, rng):
    source, shuffled = "".join(segments(lines, rng)), rng.sample(segments(lines, rng), len(lines))
    texts = f'<src>{source}</src><ref translator="A">{"".join(shuffled)}</ref>'
    return f'<?xml version="1.0" encoding="utf-8"?><dataset><doc id="d">{texts}</doc></dataset>'


def nist_xml(lines, rng):
    return f'<mteval><refset><doc docid="d">\n{"".join(segments(lines, rng))}</doc></refset>'


def sgml(lines, rng):
    return "<refset><doc docid=d>\n" + "".join(f"<seg>{escape(line)}</seg>\n" for line in lines)


def talks(lines, rng):
    return "<url>u</url>\n<talkid>1</talkid>\n" + "".join(f"x {line}\n" for line in lines)


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read_marked(path):
    column = Column(path, "ref")
    check_order([column, column])
    return list(column.lines())


def read_sheet(path, sources=("s",), outputs=("t",)):
    return read_annotations([path], sources and list(sources), {"at": list(outputs)})


def sheet_rows(sources=("s",), outputs=("t",), verdicts=(("Omission", "minor"),)):
    lines = enumerate(zip(sources, outputs, verdicts, strict=True))
    return [list(WIDTHS)] + [[row_id(n, s, t), s, t, *v, t, "anna"] for n, (s, t, v) in lines]


def workbook_parts():
    write_workbook(Path("sheet.xlsx"), sheet_rows())
    with ZipFile("sheet.xlsx") as book:
        return {name: book.read(name) for name in book.namelist()}


def zipped(parts):
    packed = io.BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as book:
        for name, content in parts.items():
            book.writestr(name, content)
    return packed.getvalue()


def workbook_with(old, new):
    parts = workbook_parts()
    assert old.encode() in parts[SHEET]
    return zipped(parts | {SHEET: parts[SHEET].replace(old.encode(), new.encode())})


@pytest.mark.parametrize(
    "write, stored",
    [(wmt_xml, str), (nist_xml, str), (sgml, escape), (talks, "x {}".format)],
    ids=["wmt", "nist", "sgml", "talks"],
)
def test_marked_up_sentences_come_back(write, stored):
    rng = random.Random(1)
    for _ in range(100):
        lines = sentences(rng, 12)
        assert read_marked(saved(write(lines, rng))) == list(map(stored, lines))


def test_tsv_cells_come_back():
    rng = random.Random(2)
    for _ in range(200):
        pairs = list(zip(sentences(rng), sentences(rng), strict=True))
        bare = "".join(f"{source}\t{target}\n" for source, target in pairs)
        assert list(read_tsv(saved(bare), header=False, quoted=False)) == pairs
        quoted = delimited([("de", "en"), *pairs], delimiter="\t")
        assert list(read_tsv(saved(quoted), header=True, quoted=True)) == pairs


def test_annotations_come_back():
    rng, categories = random.Random(3), [name for name in CATEGORIES if name != NON_TRANSLATION]
    for trial in range(60):
        sources, outputs = sentences(rng), sentences(rng)
        verdicts = [(rng.choice(categories), rng.choice(list(SEVERITIES))) for _ in sources]
        columns = rng.sample(range(len(WIDTHS)), len(WIDTHS))
        rows = [[row[at] for at in columns] for row in sheet_rows(sources, outputs, verdicts)]
        if trial % 6:
            text = delimited(rows, delimiter=rng.choice(",;\t"))
            saved(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
        else:
            write_workbook(FILE, rows)
        found = read_sheet(FILE, sources, outputs)
        assert found == [("at", n, "anna", *verdict) for n, verdict in enumerate(verdicts)]


def damaged(data, rng):
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = data[other : other + rng.randint(1, 30)]
        new = rng.choice([b"", rng.randbytes(1), piece, data[at : at + 1] * 5000, b"\n", b"-1"])
        data = data[:at] + new + data[at + rng.choice([0, 0, 1, 1, 9]) :]
    return data


def damaged_files(kind, rng):
    lines, parts = sentences(rng), workbook_parts()
    whole = {
        "markup": [write(lines, rng) for write in (wmt_xml, nist_xml, sgml, talks)],
        "tsv": [delimited(zip(lines, lines, strict=True), delimiter="\t"), "a\tb\n" * 9],
        "sheet": [delimited(sheet_rows()), WMT + "at\t1\tanna\ts\tOmission\tminor\n" * 3],
    }
    if kind in whole:
        yield from (damaged(rng.choice(whole[kind]).encode(), rng) for _ in range(1000))
    else:
        for name in rng.choices([*parts, *[SHEET] * 5], k=150):
            yield zipped(parts | {name: damaged(parts[name], rng)})
            yield damaged(zipped(parts), rng)


READERS = {"markup": read_marked, "tsv": lambda path: list(read_tsv(path))}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["markup", "tsv", "sheet", "workbook"])
def test_a_damaged_file_gives_a_result_or_a_message(kind):
    def outcomes():
        results = 0
        for number, data in enumerate(damaged_files(kind, random.Random(4)), 1):  # noqa: B007
            with suppress(UserError):
                results += bool(READERS.get(kind, read_sheet)(saved(data)))
        return results, number

    results, files = capped(outcomes)
    assert 0 < results < files


def nist(text):
    return f"<mteval><refset><doc><seg>{text}</seg>"


def wmt(text):
    return f"<dataset><doc>{text}</doc></dataset>"


MANY = 100_000
EXTREME = {
    "an attribute with no value": (
        lambda: f"<refset><doc><seg>a</seg><doc {'x' * 9 * MANY}>",
        read_marked,
        ["a"],
    ),
    "open comments": (lambda: nist("<!--" * 2 * MANY), read_marked, ["<!--" * 2 * MANY]),
    "open CDATA": (lambda: nist("<![CDATA[" * MANY), read_marked, ["<![CDATA[" * MANY]),
    "a long reference": (lambda: nist(f"&#{'9' * 5000};"), read_marked, [f"&#{'9' * 5000};"]),
    "a long id": (lambda: wmt(f'<ref><seg id="{"9" * 5000}">a</seg></ref>'), read_marked, ["a"]),
    "many empty outputs": (
        lambda: wmt(
            f"<ref>{'<seg>a</seg>' * 10_000}</ref>"
            + "".join(f'<hyp system="{n}"/>' for n in range(10_000))
        ),
        read_marked,
        ["a"] * 10_000,
    ),
    "an endless tag": (lambda: wmt(f'<ref a="{"x" * 20 * MANY}"/>'), read_marked, "line 1: a tag"),
    "an unknown encoding": (
        lambda: '<?xml version="1.0" encoding="x"?>' + wmt(""),
        read_marked,
        "Save it as UTF-8",
    ),
    "Big5": (lambda: '<?xml version="1.0" encoding="big5"?>' + wmt(""), read_marked, "UTF-8"),
    "many columns": (
        lambda: HEAD + "".join(f",c{n}" for n in range(10_000)) + "\nx" * 10_000,
        read_sheet,
        "No annotation",
    ),
    "a long row id": (lambda: f"{HEAD}\nL{'9' * 5000}-{'a' * 10},No error,", read_sheet, "an id"),
    "a long seg_id": (lambda: f"{WMT}at\t{'9' * 5000}\ta\ts\t\tneutral", read_sheet, "seg_id"),
    "a far seg_id": (
        lambda: f"{WMT}at\t{10**12}\ta\ts\t\tneutral",
        lambda path: read_sheet(path, None),
        "row 2: seg_id is above 1,000,000",
    ),
    "a stray cell": (
        lambda: workbook_with(
            "</sheetData>", '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
        ),
        lambda path: len(read_sheet(path)),
        1,
    ),
    "everything merged": (
        lambda: workbook_with(
            "</sheetData>",
            '</sheetData><mergeCells><mergeCell ref="A9:XFD1048576"/></mergeCells>',
        ),
        lambda path: len(read_sheet(path)),
        1,
    ),
    "a wrongly stated size": (
        lambda: workbook_with('ref="A1:G2"', 'ref="A1"'),
        lambda path: len(read_sheet(path)),
        1,
    ),
}


@pytest.mark.parametrize("make, read, expected", EXTREME.values(), ids=EXTREME)
def test_extreme_files_stay_within_the_cap(make, read, expected):
    path = saved(make())
    found = capped(lambda: read(path), seconds=10)
    assert expected in found if isinstance(expected, str) else found == expected


def test_annotations_that_unpack_past_the_limit_are_refused():
    Path("a.tsv.gz").write_bytes(gzip.compress(bytes(10**7)) * 100)
    saved(zipped(workbook_parts() | {SHEET: bytes(200_000_000)}))
    for path in (Path("a.tsv.gz"), FILE):
        assert "limit of 200,000,000 bytes" in capped(lambda: read_sheet(path))  # noqa: B023
