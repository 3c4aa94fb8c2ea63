"""Training corpora from mtdata: its index says where each one is, and its parsers read it."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from natlab.data.downloads.download import Workspace
from natlab.data.downloads.transfer import upstream
from natlab.data.downloads.unpack import unpack, unpack_one
from natlab.data.language_codes import base_language
from natlab.errors import UserError


def look_up(names: Sequence[str]) -> list[dict[str, Any]]:
    """In a process and a folder of its own: the index is large, and must not touch the user's."""
    with TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-P", str(Path(__file__).with_name("mtdata_index.py")), *names],
            env=os.environ | {"MTDATA": folder},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise UserError(f"mtdata could not look up {', '.join(names)}: {reason}.")
    return list(map(json.loads, done.stdout.splitlines()))


@contextmanager
def _logging_kept() -> Iterator[None]:
    """mtdata takes over the root logger, unless that has a handler."""
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _pairs(facts: dict[str, Any], file: Path, work: Path) -> Iterator[Sequence[str]]:
    from mtdata.entry import Entry
    from mtdata.parser import Parser

    # Unpacked first, also because mtdata would end a line of a gzipped file at a lone CR.
    if members := facts["in_paths"]:
        paths = [work / f"member-{number}" for number in range(len(members))]
        unpack(file, facts["url"], dict(zip(members, paths, strict=True)))
    else:
        paths = [work / "member-0"]
        unpack_one(file, facts["url"], paths[0])
    form = facts["in_ext"] or facts["ext"].removesuffix(".gz")
    yield from Parser(paths, ext=form, ent=Entry(**facts)).read_segs(show_pbar=False)
    for path in paths:
        path.unlink()


def from_mtdata(names: Sequence[str], space: Workspace) -> None:
    """The corpora, one after the other."""
    with _logging_kept():
        for facts in look_up(names):
            first, second = (space.work / base_language(c) for c in facts["did"].split("-")[-2:])
            with (
                upstream(facts["url"], space.archives) as file,
                first.open("a", encoding="utf-8", newline="\n") as one,
                second.open("a", encoding="utf-8", newline="\n") as other,
            ):
                count = 0
                for pair in _pairs(facts, file, space.work):
                    one.write(" ".join(pair[0].split()) + "\n")
                    other.write(" ".join(pair[1].split()) + "\n")
                    count += 1
                if not count:
                    raise ValueError(f"it holds no pairs of {facts['did']}")
