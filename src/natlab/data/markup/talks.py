"""IWSLT's `train.tags` files: a sentence a line, with tagged lines about each talk."""

import re
from collections.abc import Iterator
from pathlib import Path

from natlab.data.markup.document import Document, Version
from natlab.data.read import read_lines

ABOUT = re.compile(
    r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator|transcript)"
    r"(\s[^<>]*)?/?>",
    re.IGNORECASE,
)


def read_talks(path: Path) -> Iterator[Document]:
    talk, version = "", Version("src")
    last = 0  # the latest line with text; blank lines count only between two such
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        for blank in range(last + 1, number) if last else ():
            yield Document(talk, blank, {version: [""]})
        last = number
        if not (about := ABOUT.match(line)):
            yield Document(talk, number, {version: [line.strip()]})
        elif about[1].lower() == "talkid":
            talk = line[about.end() :].partition("<")[0].strip()
