import gzip
import json
from pathlib import Path

import pytest
from sacrebleu.dataset import DATASETS
from sacrebleu.dataset.wmt_xml import WMTXMLDataset
from studies import Folder

from natlab.config import load_study
from natlab.data.markup import Column
from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.data.spec import read_rows
from natlab.errors import UserError

XML = """<?xml version='1.0' encoding='utf-8'?>
<dataset id="news">
  <doc origlang="de" id="one">
    <src lang="de"><p><seg id="1">Tür &amp; Tor</seg><seg id="2">a &lt; b</seg></p></src>
    <ref lang="en" translator="A"><p><seg id="2">two
      lines</seg><seg id="1">door</seg></p></ref>
    <ref lang="en" translator="B"><p><seg id="1">gate</seg><seg id="2">less</seg></p></ref>
    <hyp lang="en" system="x"><p><seg id="1">door</seg><seg id="2">two lines</seg></p></hyp>
    <hyp lang="en" system="y"><p><seg id="1">wall</seg><seg id="2"/></p></hyp>
  </doc>
  <doc origlang="de" id="suite" testsuite="t"><src lang="de"><seg id="1">no</seg></src></doc>
  <doc origlang="de" id="untranslated"><src lang="de"><seg id="1">no</seg></src></doc>
</dataset>
"""
SGML = """<refset setid="news" srclang="any" trglang="en">
<doc sysid="ref" docid="one" genre="news" origlang="en">
<p>
<seg id="1">AT&T  &amp; <b>a < b</b> </seg>
<seg id="2">a\u2028b\rc</seg>
</p>
</doc>
<doc sysid="ref" docid="two" genre="news" origlang="en">
<seg id="1"></seg>
</doc>
</refset>
"""
TALKS = "<url>u</url>\n<talkid>7</talkid>\n <i>Eins</i> \nZwei\n<reviewer></reviewer>\n"


def write(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def lines(path, role="src", name=None):
    return list(Column(path, role, name).lines())


def swapped(sgml):
    head, one, two = sgml.removesuffix("</refset>\n").split("<doc ")
    return f"{head}<doc {two}<doc {one}</refset>\n"


def test_wmt_xml_is_read_as_sacrebleu_reads_it(tmp_path, shared):
    real = shared / "wmt21-de-en/original/newstest2021.de-fr.sample.xml"
    for path in (write(tmp_path, "a.xml", XML), real):
        fields = WMTXMLDataset._unwrap_wmt21_or_later(str(path))
        del fields["docid"], fields["origlang"]
        assert len(fields) >= 5
        for field, expected in fields.items():
            role, _, name = (
                field.partition(":") if field[:3] in ("src", "ref") else ("hyp", 0, field)
            )
            assert lines(path, role, name) == list(map(WMTXMLDataset._clean, expected))


def test_sgml_is_read_as_sacrebleu_reads_it(tmp_path, shared):
    real = (shared / "iwslt14-de-en/original").glob("*.xml")
    for path, count in zip([write(tmp_path, "a.sgm", SGML), *real], (3, 887, 887), strict=True):
        DATASETS["wmt16"]._convert_format(str(path), str(tmp_path / "theirs"))
        assert lines(path) == list(read_lines(tmp_path / "theirs")) and len(lines(path)) == count


def test_iwslt_s_training_files_lose_their_tagged_lines(shared):
    source, target = (shared / f"iwslt14-de-en/original/train.tags.en-de.{s}" for s in ("de", "en"))
    rows = list(read_rows({"source": source, "targets": [target]}))
    assert len(rows) == 192 and rows[0][0] == "David Gallo: Das ist Bill Lange. Ich bin Dave Gallo."


def test_blank_lines_count_only_inside_a_file_of_talks(tmp_path):
    source = write(tmp_path, "s", "\n" + TALKS.replace("Zwei", "") + "Drei\n\n \n")
    rows = read_rows({"source": source, "targets": [write(tmp_path, "t", TALKS + "Three")]})
    assert list(rows) == [("<i>Eins</i>",) * 2, ("", "Zwei"), ("Drei", "Three")]


@pytest.mark.parametrize(
    "content, expected",
    [
        (XML, ["Tür & Tor", "a < b"]),
        (SGML, ["AT&T &amp; <b>a < b</b>", "a b c", ""]),
        (f"<mteval>\n{SGML}</mteval>", ["AT&T & <b>a < b</b>", "a b c", ""]),
        ("<SRCSET><DOC docid=1><SEG id=1>a\nb</SEG><seg id=2/></DOC></SRCSET>", ["a b", ""]),
        (TALKS, ["<i>Eins</i>", "Zwei"]),
        (f"<MTEVAL>\n{SGML}</MTEVAL>", ["AT&T & <b>a < b</b>", "a b c", ""]),
        (TALKS.upper(), ["<I>EINS</I>", "ZWEI"]),
    ],
    ids=["xml", "sgml", "mteval", "loose", "talks", "MTEVAL", "TALKS"],
)
def test_the_content_decides_however_the_file_is_saved(tmp_path, content, expected):
    windows = "\ufeff" + content.rstrip().replace("\n", "\r\n")
    for name, saved in [
        ("a", content),
        ("a b.txt", windows),
        ("a.gz", gzip.compress(windows.encode())),
    ]:
        assert lines(write(tmp_path, name, saved)) == expected


@pytest.mark.parametrize(
    "content",
    [
        "<unk> is a word\n<b>bold</b>\n",
        '<?xml version="1.0"?>\nStart the file with this line.\n',
        "<url>x</url>\n<doc> names a document\n",
        'Write\n<srcset setid="a">\n<doc docid="b">\n<seg id="1">c</seg>\n',
    ],
)
def test_text_with_angle_brackets_stays_text(tmp_path, content):
    assert lines(write(tmp_path, "a.en", content)) == content.split("\n")[:-1]


@pytest.mark.parametrize(
    "content, role, name, message",
    [
        (XML, "ref", None, "holds 2 references: A, B. Choose with `references"),
        (XML, "hyp", None, "holds 2 system outputs: x, y. Choose with .*system: NAME"),
        (XML, "hyp", "z", "no text by 'z'"),
        (XML.replace('<seg id="2"/>', ""), "hyp", "y", "line 3: the document 'one' lacks"),
        (XML.replace("hyp", "other"), "hyp", None, "holds no system output"),
        (XML.replace("&amp;", "&"), "src", None, "line 4: not valid XML"),
        (XML[:-30], "src", None, "line 12: not valid XML"),
        (XML.replace('"2">less', '"1">less'), "src", None, "line 7: a second <seg>"),
        (SGML.replace(" </seg>", ""), "ref", None, "line 4: this <seg> has no </seg>"),
        (SGML + SGML.replace('"ref"', '"b"'), "ref", None, "holds 2 references: ref, b"),
        ("<tmx><body/></tmx>", "src", None, "not WMT's or IWSLT's XML"),
        ("text", "hyp", "x", "plain text, so it has no 'x'"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_faults_and_ambiguities_are_named(tmp_path, content, role, name, message):
    with pytest.raises(UserError, match=rf"a\.xml.*{message}"):
        lines(write(tmp_path, "a.xml", content), role, name)


def test_documents_in_another_order_are_refused(tmp_path):
    source, other = write(tmp_path, "s", SGML), write(tmp_path, "o", swapped(SGML))
    message = r"o, line 3: the document 'two' of 1 sentences stands where .*s, line 4, has 'one'"
    with pytest.raises(UserError, match=message):
        TextSet.read({"source": source, "targets": [other]})
    with pytest.raises(UserError, match=message):
        TextSet.read({"source": source, "targets": []}).read_outputs(other)


@pytest.mark.slow
def test_a_study_chooses_references_and_systems_from_one_file(tmp_path, monkeypatch):
    study = Folder(tmp_path)
    write(tmp_path, "all of it.xml", XML)
    test = {"source": "all of it.xml", "target": "all of it.xml", "references": ["A", "B"]}
    study.study = {"name": "tiny", "source": "de", "target": "en", "tests": {"test": test}}
    study.study["systems"] = {
        name: {"outputs": {"test": {"file": "all of it.xml", "system": name}}} for name in "xy"
    }
    study.run("results/tiny/scores.tsv")
    value, signature = study.scores()["x", "test", "chrf"]
    assert value == 100 and "nrefs:2" in signature
    assert list(read_lines(study.translation("y"))) == ["wall", ""]

    monkeypatch.chdir(tmp_path)
    Path("back.yaml").write_text(json.dumps(study.study | {"source": "en", "target": "de"}))
    with pytest.raises(UserError, match=r"the <src> of all of it\.xml is in de, not en"):
        load_study(Path("back.yaml"))
