"""WMT's XML, from 2021 on: each document holds its source, references and system outputs."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import cast
from xml.parsers import expat

from natlab.data.markup.document import Document, Role, Version
from natlab.data.read import MAX_LINE_BYTES, opened
from natlab.errors import UserError


def _in_order(sentences: dict[str, str], order: list[str]) -> Iterator[str | None]:
    for name in order:
        yield sentences.get(name)
        if name not in sentences:
            return


class _Reader:
    def __init__(self, path: Path, translated_only: bool = False) -> None:
        self.path, self.translated_only = path, translated_only
        self.unparsed = 0  # bytes since the parser last found something
        self.parser = parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self.start, self.end
        parser.CharacterDataHandler = self.characters
        self.finished: list[Document] = []
        self.document: Document | None = None
        self.versions: dict[Version, dict[str, str]] = {}  # the document's sentences, by id
        self.sentences: dict[str, str] | None = None  # of the version being read
        self.segment: str | None = None
        self.pieces: list[str] = []

    def fault(self, problem: str) -> UserError:
        return UserError(f"{self.path}, line {self.parser.CurrentLineNumber}: {problem}")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.unparsed = 0
        if tag == "doc" and "testsuite" not in attributes:  # those are no part of the test set
            self.document = Document(attributes.get("id", ""), self.parser.CurrentLineNumber, {})
            self.versions = {}
        elif self.document and tag in ("src", "ref", "hyp"):
            name = attributes.get("translator") or attributes.get("system", "")
            version = Version(cast(Role, tag), "" if tag == "src" else name)
            if version in self.versions:
                raise self.fault(f"a second <{tag}> of the same name in one document. Rename it.")
            self.sentences = self.versions[version] = {}
            self.document.languages[version.role] = attributes.get("lang", "")
        elif tag == "seg" and self.sentences is not None:
            self.segment, self.pieces = attributes.get("id", str(len(self.sentences) + 1)), []
            if self.segment in self.sentences:
                raise self.fault(f"a second <seg> with the id {self.segment}. Number each once.")

    def characters(self, text: str) -> None:
        self.unparsed = 0
        if self.segment is not None:
            self.pieces.append(text)

    def end(self, tag: str) -> None:
        if tag == "seg" and self.sentences is not None and self.segment is not None:
            self.sentences[self.segment] = " ".join("".join(self.pieces).split())
            self.segment = None
        elif tag in ("src", "ref", "hyp"):
            self.sentences = None
        elif tag == "doc" and self.document:
            ids = self.versions.get(Version("src")) or next(iter(self.versions.values()), {})
            order = sorted(ids, key=Decimal) if all(map(str.isdecimal, ids)) else list(ids)
            if self.translated_only:
                references = (found for v, found in self.versions.items() if v.role == "ref")
                translated = {name for found in references for name in found if found[name]}
                order = [name for name in order if name in translated]
            for version, sentences in self.versions.items():
                self.document.texts[version] = list(_in_order(sentences, order))
            self.finished.append(self.document)
            self.document = None

    def __iter__(self) -> Iterator[Document]:
        with opened(self.path) as file:
            for block in chain(iter(lambda: file.read(1 << 16), b""), [b""]):
                self.unparsed += len(block)
                try:
                    self.parser.Parse(block, not block)
                except expat.ExpatError as error:
                    raise UserError(
                        f"{self.path}, line {error.lineno}: not valid XML: "
                        f"{expat.ErrorString(error.code)}. The file must be whole, with & and < "
                        "in a sentence written as &amp; and &lt;."
                    ) from None
                except (LookupError, ValueError):
                    raise self.fault("this encoding cannot be read. Save it as UTF-8.") from None
                if self.unparsed > MAX_LINE_BYTES:  # the parser reads it again for every block
                    raise self.fault(
                        f"a tag or comment of more than {MAX_LINE_BYTES:,} bytes. Close it."
                    )
                yield from self.finished
                self.finished.clear()


def read_wmt_xml(path: Path) -> Iterator[Document]:
    """Where a file has references, sentences with none are left out, as sacreBLEU leaves them."""
    has_references = any(v.role == "ref" for document in _Reader(path) for v in document.texts)
    for document in _Reader(path, translated_only=has_references):
        if any(document.texts.values()):
            yield document
