"""A whole study of other people's files, some of them not what they seem."""

import pytest
from studies import Folder

from natlab.data.read import read_lines
from natlab.files import write_lines
from natlab.tables import read_table


def ntrex(shared, *codes):
    return list(zip(*(read_lines(shared / f"ntrex/test.{c}.gz") for c in codes), strict=True))


@pytest.mark.slow
def test_outputs_are_scored_with_their_findings_and_a_swap_stops_the_run(tmp_path, shared):
    folder, pairs = Folder(tmp_path), ntrex(shared, "en", "zh")[:60]
    lines = [target.replace("的", "") for _, target in pairs]
    outputs = {
        "clean": lines,
        "log": [f"H-{n}\t-0.5\t{lines[n]}" for n in reversed(range(60))],
        "slipped": [*lines[:30], *lines[31:], "完。"],
    }
    for name, content in outputs.items():
        write_lines(tmp_path / name, content)
    folder.study = {"name": "tiny", "source": "en", "target": "chinese"} | {
        "tests": {"news": folder.corpus("news", [pair[::-1] for pair in pairs])},
        "metrics": ["rouge", "bleu"],
        "systems": {name: {"outputs": {"news": name}} for name in outputs},
    }
    assert "seems to have source and target swapped" in folder.run(fails=True)

    folder.corpus("news", pairs)
    printed, scores = folder.run().split("\n"), folder.scores()
    for metric in ("rouge", "bleu"):
        assert scores["log", "news", metric] == scores["clean", "news", metric]
        assert scores["clean", "news", metric][0] > 85
    (tested,) = (
        row
        for row in read_table(folder.results / "significance.tsv")
        if (row["system"], row["metric"]) == ("slipped", "rouge")
    )
    assert tested["p"] < 0.01 and tested["high"] < 0
    (row,) = (line for line in printed if line.startswith("slipped "))
    assert f"{scores['slipped', 'news', 'rouge'][0]:.2f}" in row and "out of order (29)" in row
    assert "out of order (29)" in (folder.results / "report.html").read_text()
