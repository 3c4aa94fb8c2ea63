"""Whole studies on scripts, tasks and files unlike the usual ones."""

import pytest
from studies import Folder

from natlab.data.read import read_lines
from natlab.files import read_json, write_lines
from natlab.tables import read_table


def ntrex(shared, *codes):
    return list(zip(*(read_lines(shared / f"ntrex/test.{c}.gz") for c in codes), strict=True))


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


@pytest.mark.slow
def test_the_default_filters_keep_khmer_and_stop_at_a_swapped_corpus(tmp_path, shared):
    folder, pairs = Folder(tmp_path), ntrex(shared, "en", "km")
    folder.study |= {"source": "en", "target": "km", "valid": folder.corpus("valid", pairs[:10])}
    folder.study["tests"] = {"test": folder.corpus("test", pairs[10:20])}
    del folder.study["filter"]
    account = "results/tiny/data/corpora/train/filter.json"
    folder.corpus("train", [pair[::-1] for pair in pairs[20:]])
    assert "Source and target may be swapped" in folder.run(account, fails=True)
    folder.corpus("train", pairs[20:])
    folder.run(account)
    assert read_json(tmp_path / account)["kept"] >= 475
