"""Every command that the README and the documents show."""

import re
import shlex
import subprocess

import pytest
from studies import BIN, ROOT

from natlab import cli

EXAMPLES = {
    "F": "config/default.yaml",
    "CONFIG": "config/default.yaml",
    "CONFIG=F": "CONFIG=config/default.yaml",
    "mine.yaml": "config/default.yaml",
    "en-de.yaml": "config/default.yaml",
    "N": "1",
}
LEFT_OUT = {  # what a command needs, where prose only names it
    ("export",): ("--to", "onnx", "A", "B"),
    ("compare",): ("--reference", "A", "B"),
    ("import", "fairseq"): ("A", "B", "--data-bin", "D", "--source", "L", "--target", "L"),
}


def documented(program):
    """In a shell block or between backticks; less comments, and parts that are left open."""
    found = set()
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text("utf-8")
        blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
        spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.S))
        for line in blocks.split("\n") + spans:
            if match := re.match(rf"(?:\w+=\S+ )*(?:\S+/)?{program} ([^#<>|]*)", line):
                command = re.sub(r"\[[^]]*(options|\.\.\.)]|[][]", "", match[1])
                found.add(tuple(EXAMPLES.get(word, word) for word in shlex.split(command)))
    assert found
    return sorted(found)


def runs():
    ours = [("natlab", *words) for words in documented("natlab") if words[0] == "run"]
    commands = ours + [("snakemake", *words) for words in documented("snakemake")]
    return sorted({tuple(word for word in words if word != "-n") for words in commands})


@pytest.mark.parametrize("words", documented("make"), ids=" ".join)
def test_make_knows_the_target_and_the_study_is_there(words):
    assert subprocess.run(["make", "-n", *words], cwd=ROOT, capture_output=True).returncode == 0
    assert all((ROOT / word[7:]).is_file() for word in words if word.startswith("CONFIG="))


@pytest.mark.parametrize("words", documented("natlab"), ids=" ".join)
def test_natlab_knows_the_command_and_its_options(words, monkeypatch):
    monkeypatch.chdir(ROOT)
    if words[0] == "run":
        from snakemake.cli import get_argument_parser

        given = []
        monkeypatch.setenv("NATLAB_STUDY", "")  # the command sets it for the whole process
        monkeypatch.setattr("snakemake.cli.main", given.extend)
        cli.run([*words[1:], "-n"])
        assert get_argument_parser().parse_args(given).dryrun
    elif words[0].startswith("-"):
        with pytest.raises(SystemExit, match="0"):
            cli._parser().parse_args(words)
    else:  # prose may leave the model out
        words += LEFT_OUT.get(words, ())
        bare = words[0] == "translate" and all(word[0] == "-" for word in words[1:2])
        assert cli._parser().parse_args([words[0], *["MODEL_DIR"] * bare, *words[1:]]).command


@pytest.mark.slow
@pytest.mark.parametrize("words", runs(), ids=" ".join)
def test_a_run_passes_a_dry_run(words, tmp_path):
    for name in ("cluster", "config", "workflow"):
        (tmp_path / name).symlink_to(ROOT / name)
    command = [BIN / words[0], *words[1:], "-n"]
    assert "report.html" in subprocess.check_output(command, cwd=tmp_path, text=True)
