"""IWSLT14 De-En as papers use it: the lowercased tokens and the split of fairseq's recipe."""

import re
from collections.abc import Iterator
from pathlib import Path

from natlab.data.downloads.download import Workspace
from natlab.data.downloads.transfer import upstream
from natlab.data.downloads.unpack import unpack
from natlab.data.read import read_lines
from natlab.files import write_lines

URL = "https://dl.fbaipublicfiles.com/fairseq/data/iwslt14/de-en.tgz"
LANGUAGES = "de", "en"
TESTS = "TED.dev2010", "TEDX.dev2012", "TED.tst2010", "TED.tst2011", "TED.tst2012"
MAX_TOKENS, MAX_RATIO, VALID_EVERY = 175, 1.5, 23
ESCAPES = str.maketrans(
    {"&": "&amp;", "|": "&#124;", "<": "&lt;", ">": "&gt;", "'": "&apos;", '"': "&quot;"}
    | {"[": "&#91;", "]": "&#93;"}
)


def _tokenised(lines: Iterator[str], language: str) -> Iterator[str]:
    from natlab.data.moses import Moses

    moses = Moses(language)
    for line in lines:
        # Unlike sacremoses, the Perl tokeniser splits a line's last stop from an abbreviation.
        tokens = re.sub(r"(?<=[^\s.])\.$", " .", " ".join(moses(line)))
        yield tokens.translate(ESCAPES).lower()


def _talks(path: Path) -> Iterator[str]:
    """Titles and descriptions count as sentences here, and so move the split."""
    for line in read_lines(path):
        if not re.search("<(url|talkid|keywords)>", line):
            yield re.sub("</?(title|description)>", "", line)


def _segments(paths: list[Path]) -> Iterator[str]:
    """XML's escapes stay, and are escaped again, as they are in the published test set."""
    for line in (line for path in paths for line in read_lines(path) if "<seg id" in line):
        yield re.sub(r'<seg id="\d*">|</seg>', "", line).replace("\u2019", "'")


def _is_clean(pair: tuple[str, ...]) -> bool:
    short, long = sorted(len(side.split()) for side in pair)
    return short > 0 and long <= min(MAX_TOKENS, MAX_RATIO * short)


def from_iwslt(split: str, space: Workspace) -> None:
    forms = [f"IWSLT14.{t}.de-en.{{}}.xml" for t in TESTS] if split == "test" else []
    files = {
        language: [space.work / form.format(language) for form in forms or ["train.tags.de-en.{}"]]
        for language in LANGUAGES
    }
    with upstream(URL, space.archives) as archive:
        unpack(archive, URL, {f"de-en/{p.name}": p for paths in files.values() for p in paths})
        sides = [
            _tokenised(_segments(paths) if forms else _talks(paths[0]), language)
            for language, paths in files.items()
        ]
        pairs = list(zip(*sides, strict=True))
        if not forms:
            numbered = enumerate(filter(_is_clean, pairs), 1)
            pairs = [pair for n, pair in numbered if (n % VALID_EVERY == 0) == (split == "valid")]
        for side, language in enumerate(LANGUAGES):
            write_lines(space.work / language, (pair[side] for pair in pairs))
            space.check(language)
