"""`natlab compare`, against sacreBLEU and a study of the same files."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu
from inline import made

from natlab import cli
from natlab.commands.compare import system_names
from natlab.config.schema import check_names
from natlab.data.read import read_lines
from natlab.files import write_lines
from natlab.tables import read_table

REFERENCE = [f"The dog number {n} runs across the green field in the morning." for n in range(30)]
GOOD = [line.replace("runs", "walks") for line in REFERENCE]
POOR = [line.replace("green", "<unk>" if n < 3 else "red") for n, line in enumerate(GOOD)]


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, lines in {"ref": REFERENCE, "good": GOOD, "poor": POOR}.items():
        write_lines(Path(name), lines)

    def call(words, status=0):
        monkeypatch.setattr(sys, "argv", ["natlab", "compare", *words.split()])
        found, printed = cli.main(), capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out

    return call


def numbers(text, *start):
    row = re.search(rf"^{' +'.join(map(re.escape, start))} .*", text, re.M)[0]
    return re.findall(r"-?\d+\.\d+", row)


def test_it_gives_sacrebleus_scores_and_a_studys_tests_and_leaves_no_file(compare):
    before, text = set(Path().iterdir()), compare("--reference ref good poor")
    assert set(Path().iterdir()) == before
    for name, lines in {"good": GOOD, "poor": POOR}.items():
        metrics = sacrebleu.corpus_bleu, sacrebleu.corpus_chrf
        assert numbers(text, name) == [f"{m(lines, [REFERENCE]).score:.2f}" for m in metrics]
    assert "poor: special tokens (3 of 30 lines)" in text and "▼" in text.split("\n")[3]
    assert "† means" in text and "†" not in compare("--reference ref poor good")
    study = {"name": "s", "source": "de", "target": "en", "tests": {"t": {"target": "ref"}}}
    run = made(study | {"systems": {name: {"outputs": {"t": name}} for name in ("good", "poor")}})
    row = read_table(run.layout.table("significance"))[0]
    expected = [*(f"{row[key]:.2f}" for key in ("delta", "low", "high")), f"{row['p']:.3f}"]
    assert numbers(text, "poor", "BLEU") == expected


def test_files_as_people_save_them_give_the_same_text(compare):
    clean = compare("--reference ref good poor")
    Path("ref.gz").write_bytes(gzip.compress("\r\n".join(REFERENCE).encode("utf-8-sig")))
    Path("good").write_bytes("\r\n".join([*GOOD, "", ""]).encode("utf-8-sig"))
    assert compare("--reference ref.gz good poor") == clean


def test_a_chinese_reference_needs_no_language_and_refuses_a_wrong_one(compare, shared):
    lines = list(read_lines(shared / "cognition-en-zh/valid.zh.gz"))[:30]
    write_lines(Path("zh"), lines := ["".join(line.split()) for line in lines])
    write_lines(Path("ours"), ours := [line[2:] for line in lines])
    expected = sacrebleu.corpus_bleu(ours, [lines], tokenize="zh").score
    assert numbers(compare("--reference zh ours"), "ours")[0] == f"{expected:.2f}"
    assert "looks like Chinese" in compare("--reference zh --language en ours", 1)


def test_the_page_and_the_text_have_a_metric_of_ones_own(compare):
    Path("extra.py").write_text("def score(translation, source): return translation.count('<')")
    text = compare("--reference ref --source ref --metric extra.py --report a/b.html good poor")
    assert numbers(text, "poor") == ["0.10"] and "BLEU" not in text
    page = Path("a/b.html").read_text("utf-8")
    assert "extra" in page and "0.10" in page and "not finished" not in page
    assert "natlab-compare-" not in page and not Path("results").exists()


@pytest.mark.parametrize(
    "words, message",
    [
        ("good short", "short has 29, its test set has 30"),
        ("good none", "no file none"),
        ("--report good poor", "an .html file"),
        ("--report folder.html good", "an .html file"),
        ("--language zh-en good", "not 'zh-en'"),
        ("--language xx1 good", "not 'xx1'"),
        ("--metric blue good", "Did you mean 'bleu'"),
        ("--metric comet good", "needs a study"),
    ],
)
def test_bad_input_is_refused_in_one_line(compare, words, message):
    write_lines(Path("short"), GOOD[1:])
    Path("folder.html").mkdir()
    said = compare(f"--reference ref {words}", 1)
    assert message in said and said.count("\n") == 1 and list(read_lines(Path("good"))) == GOOD


@pytest.mark.parametrize(
    "files, names",
    [
        (["x/a.en", "y/b.en"], ["a.en", "b.en"]),
        (["s/at/out/test.txt", "s/1.10/out/test.txt"], ["at", "1.10"]),
        (["a", "a", "A"], ["a", "a (2)", "A (3)"]),
        (["=1+1", "a/[b]", "c."], ["_1+1", "_b_", "c_"]),
    ],
)
def test_systems_are_named_by_what_tells_their_files_apart(files, names):
    assert system_names(list(map(Path, files))) == names
    check_names(names, ())


def test_neither_help_nor_a_comparison_waits_for_a_heavy_import():
    code = "import sys, natlab.cli; natlab.cli._parser(); assert 'numpy' not in sys.modules\n"
    code += "import natlab.commands.compare; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "mlflow", "matplotlib", "snakemake", "pandas", "scipy"} & set(loaded)
