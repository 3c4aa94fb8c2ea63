"""Tables and figures for a paper, judged by pdflatex itself."""

import random
import re
import string
import unicodedata

import pytest
from matplotlib.text import Text
from paper import compiled

from natlab.publish.latex import latex_parts
from natlab.publish.page import BETTER, Cell, Plot, Table
from natlab.publish.paper import export
from natlab.publish.plots import Plotter

ODD = ["a_b*(c)@d+e=f,g", "x--y", "Übersetzer łódź", "модель", "模型甲", "βeta", "نظام", "ąðệș"]
NAMES = [*ODD, *(f"cmlm-{n}-kd" for n in range(22))]


def scores(names, metrics):
    rows = [
        [name, f"distilled by {names[0]}"]
        + [Cell(f"{row}.{n:02} ± 0.25", True, row == 3, BETTER) for n in range(metrics)]
        for row, name in enumerate(names, 10)
    ]
    header = ["System", "Training data", *["BLEU (Moses, lower case)"] * metrics]
    return Table("Scores on 新闻", header, rows, ["A note with\na line break, 100% and ▲."])


def random_text(draw):
    alphabet = draw.choice([
        string.printable, "W", "mM@%", "\\{}$&#^_~%[]*`\"-!?", "[* ", "a ", "\0\x7f\u2028\u200d é",
        [chr(draw.randrange(0xD000)) for _ in range(20)], "👍🏽ﷺ\ue000…—", "ÆŒßłıé\u0301",
        list(map(chr, range(0x391, 0x3CA))),
    ])  # fmt: skip
    return "".join(draw.choices(alphabet, k=draw.choice([0, 1, 5, 12, 30, 100, 2000])))


@pytest.mark.parametrize("points", [10, 12])
def test_any_table_compiles_and_fits_the_page(tmp_path, points):
    draw, tables = random.Random(points), []
    for _ in range(25):
        kinds = [False, *draw.choices([True, False], k=draw.choice([0, 2, 5, 12]))]
        rows = [
            [
                Cell(f"{draw.uniform(-1e4, 1e4):,.2f}", True, draw.random() < 0.3, "†")
                if number
                else random_text(draw)
                for number in kinds
            ]
            for _ in range(draw.choice([1, 6]))
        ]
        tables.append(Table(random_text(draw) + "t", [random_text(draw) for _ in kinds], rows))
    export(tables, tmp_path / "export")
    assert compiled(tmp_path / "export", points).count("A table.") > len(tables)


def test_thirty_systems_keep_every_name_and_number(tmp_path):
    pairs = [[f"{s} \u2212 at", m, -1.5, 0.25] for s in NAMES for m in ("BLEU", "chrF", "COMET")]
    tests = Table("Paired tests", ["Pair", "Metric", "Difference", "p"], pairs)
    export([scores([*NAMES[-2::-1], "W" * 100], 9), tests], tmp_path / "export")
    text = unicodedata.normalize("NFC", compiled(tmp_path / "export"))
    wanted = [f"{row}.{n:02}" for row in range(10, 40) for n in range(9)]
    assert sorted(re.findall(r"\b\d\d\.\d\d", text)) == wanted
    assert text.count("\u22121.50") == 90 and "Part 3 of 3" in text
    assert all(name in text for name in ["x--y", "Übersetzer", "model", "MoXingJia", "cmlm-20-kd"])
    assert "% 模型甲" in "".join(p.read_text() for p in (tmp_path / "export").iterdir())
    assert (tmp_path / "export/paired-tests-part-2.tex").exists()


def test_a_usual_table_of_thirty_systems_is_one_part_with_a_line_for_each():
    (lines,) = latex_parts(scores([f"cmlm-{n}-kd" for n in range(30)], 2))
    assert r"cmlm-7-kd & distilled by cmlm-0-kd & 17.00 $\pm$ 0.25$^\uparrow$ &" in "\n".join(lines)


@pytest.mark.filterwarnings("error")  # a glyph that the font lacks, or a layout that collapses
@pytest.mark.slow
def test_figures_of_thirty_systems_fit_a_column_and_can_be_read(tmp_path):
    names = [*NAMES[:-1], "a very long name " * 5]
    plotter, draw = Plotter(names), random.Random(0)
    curves = {name: [(n * 1000, draw.random()) for n in range(5)] for name in names}
    buckets = {name: [(f"{n}1-{n + 1}0", draw.random()) for n in range(7)] for name in names[:6]}
    points = {name: (draw.uniform(1, 20), draw.uniform(20, 30)) for name in names}
    errors = {(name, f"Accuracy/{n}"): draw.uniform(0, 99) for n in range(8) for name in names}
    figures = [
        plotter.lines(curves, "Update", "BLEU on 新闻"),
        plotter.compared(buckets, "Words in the source", "BLEU"),
        plotter.multiples(curves, "Loss"),
        plotter.labelled(points, "Speed-up over at, in batches of up to 128", "BLEU", names[:2]),
        plotter.bars(dict.fromkeys(names, 9.5), "Lines with two equal neighbouring tokens, %"),
        plotter.intervals(dict.fromkeys(names, (1, -1, 2, 1)), "BLEU"),
        plotter.heat(errors, "Major errors"),
    ]
    export([Plot("Plot", figure) for figure in figures], tmp_path / "export")
    assert "MoXingJia" in compiled(tmp_path / "export")
    for figure in figures:
        left, bottom, right, top = figure.get_tightbbox().extents  # inches
        assert min(left, bottom) > -0.01 and right < 3.01 and top < figure.get_figheight() + 0.01
        assert min(t.get_size() for t in figure.findobj(Text) if t.get_text()) >= 6
