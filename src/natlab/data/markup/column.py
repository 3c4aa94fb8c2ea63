"""One side of a text: which format its file has, and which of the file's texts is meant."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from natlab.data.markup.document import Document, Role, Version
from natlab.data.markup.sgml import read_sgml
from natlab.data.markup.talks import read_talks
from natlab.data.markup.wmt_xml import read_wmt_xml
from natlab.data.read import opened, read_lines
from natlab.errors import UserError, suggest

type Reader = Callable[[Path], Iterator[Document]]

# Each needs two of its format's tags at the very start, so that a sentence with one stays text.
PROLOGUE = r"\ufeff?(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)*+"
FORMATS: dict[str, Reader] = {
    rf"<dataset\b[^>]*>{PROLOGUE}<(collection|doc)\b": read_wmt_xml,
    rf"(<mteval\b[^>]*>{PROLOGUE})?<(src|ref|tst)set\b[^>]*>{PROLOGUE}<(doc|seg)\b": read_sgml,
    r"<doc\s[^>]*>\s*(<(p|hl|h1)>\s*)?<seg\b": read_sgml,
    r"(<doc\s[^>]*>\s*)?<url>[^<]*</url>\s*<(keywords|speaker|talkid|title)>": read_talks,
}
MARKED = {".xml", ".sgm", ".sgml", ".tmx", ".xlf", ".xliff"}
REMEDIES = {
    "src": "Keep one in the file.",
    "ref": "Choose with `references: [NAME]` beside `target`.",
    "hyp": "Choose with {file: FILE, system: NAME}.",
}
NOUNS = {"src": "source", "ref": "reference", "hyp": "system output"}


@dataclass(frozen=True)
class Column:
    path: Path
    role: Role
    name: str | None = None  # a translator or a system, in a file that holds several

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def reader(self) -> Reader | None:
        """None for plain text."""
        with opened(self.path) as file:
            opening = file.read(1 << 14).decode("utf-8", "replace")
        for pattern, reader in FORMATS.items():
            if re.match(PROLOGUE + pattern, opening, re.IGNORECASE | re.DOTALL):
                return reader
        if MARKED & {suffix.lower() for suffix in self.path.suffixes[-2:]} and re.match(
            r"\W*<", opening
        ):
            raise UserError(
                f"{self.path}, line 1: this is not WMT's or IWSLT's XML or SGML in UTF-8. "
                "Convert it to one sentence a line; if it is that already, rename it."
            )
        if self.name and opening:
            raise UserError(f"{self.path} is plain text, so it has no '{self.name}' to choose.")
        return None

    def languages(self) -> dict[Role, str]:
        """Those that the file states for its first document."""
        first = next(self.reader(self.path), None) if self.reader else None
        return first.languages if first else {}

    def _version(self, reader: Reader) -> Version | None:
        """The one that is meant. None takes all: the file has each document just once."""
        versions: dict[Version, None] = {}
        by_document: dict[str, set[Version]] = defaultdict(set)
        for document in reader(self.path):
            versions |= dict.fromkeys(document.texts)
            by_document[document.id].update(document.texts)
        if self.name:
            named = {v.name: v for v in sorted(versions, key=lambda v: v.role == self.role)}
            if self.name not in named:
                hint = suggest(self.name, filter(None, named))
                raise UserError(f"{self.path} has no text by '{self.name}'. {hint}")
            return named[self.name]
        if reader is not read_wmt_xml and all(len(found) == 1 for found in by_document.values()):
            return None  # whatever it calls itself: WMT13's references are `srcset`s
        fitting = [version for version in versions if version.role == self.role]
        if not fitting:
            raise UserError(f"{self.path} holds no {NOUNS[self.role]}. Name a file that does.")
        if len(fitting) > 1:
            names = ", ".join(version.name for version in fitting)
            raise UserError(
                f"{self.path} holds {len(fitting)} {NOUNS[self.role]}s: {names}. "
                + REMEDIES[self.role]
            )
        return fitting[0]

    def _sentences(self, reader: Reader) -> Iterator[tuple[Document, str]]:
        version = self._version(reader)
        # In WMT's XML every document holds every version. In SGML each has documents of its own.
        lacking: list[str | None] = [None] if reader is read_wmt_xml else []
        for document in reader(self.path):
            for sentence in document.texts.get(version or next(iter(document.texts)), lacking):
                if sentence is None:
                    raise UserError(
                        f"{self.path}, line {document.line}: the document '{document.id}' lacks "
                        f"a sentence of the {NOUNS[self.role]} {version and version.name}. "
                        "Give an empty <seg> for a missing one."
                    )
                yield document, sentence

    def lines(self) -> Iterator[str]:
        if not self.reader:
            return read_lines(self.path)
        return (sentence for _, sentence in self._sentences(self.reader))

    def outline(self) -> list[tuple[str, int, int]]:
        """Each document's id, number of sentences and first line."""
        sentences = self._sentences(self.reader) if self.reader else iter(())
        outline = []
        for name, group in groupby(sentences, lambda found: found[0].id):
            lines = [document.line for document, _ in group]
            outline.append((name, len(lines), lines[0]))
        return outline


def check_order(columns: Sequence[Column]) -> None:
    """Sentences are paired by their place, so files that share documents must agree on them."""
    marked = [column for column in columns if column.reader]
    if len(marked) < 2:
        return
    first, ours = marked[0], marked[0].outline()
    for other in marked[1:]:
        theirs = other.outline()
        if {name for name, *_ in ours if name}.isdisjoint(name for name, *_ in theirs):
            continue
        for (name, count, line), found in zip(ours, theirs, strict=False):
            if (name, count) != found[:2]:
                raise UserError(
                    f"{other}, line {found[2]}: the document '{found[0]}' of {found[1]:,} "
                    f"sentences stands where {first}, line {line}, has '{name}' of {count:,}. "
                    "Give both the same documents, in the same order."
                )
