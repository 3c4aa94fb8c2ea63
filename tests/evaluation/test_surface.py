import json
import subprocess
import sys

import pytest

from natlab.data.codec import Languages
from natlab.data.options import TextOptions
from natlab.evaluation.surface import CHUNK, score_once
from natlab.files import write_lines


def test_a_blank_reference_counts_as_in_the_sacrebleu_command(tmp_path):
    """The short output is nearer to no words than to nine, and so escapes the brevity penalty."""
    output = ["the dog runs home", "a cat sat on the mat"]
    full = ["the dog runs home to its very old master", "a cat sat on a mat"]
    partly = ["", "one cat sat on the mat"]
    for name, lines in {"output": output, "full": full, "partly": partly}.items():
        write_lines(tmp_path / name, lines)
    command = "-m sacrebleu full partly -i output -m bleu chrf -b -w 6"
    theirs = json.loads(subprocess.check_output([sys.executable, *command.split()], cwd=tmp_path))
    languages = Languages(source="de", target="en")
    ours = [score_once(m, output, [full, partly], languages).over() for m in ("bleu", "chrf")]
    assert ours == pytest.approx(theirs)


def test_the_signature_notes_what_was_respelt_anywhere_in_the_file():
    lines = ["a\u0306", *["da"] * CHUNK, "\u015fi"]
    languages = Languages(source="en", target="ro", text=TextOptions(comma_below=True))
    signature = score_once("chrf", lines, [lines], languages).signature
    assert signature.endswith("|unicode:nfc|spelling:comma-below")
