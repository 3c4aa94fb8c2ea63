"""A validation or test set as the study keeps it: a folder of clean, aligned files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from unicodedata import normalize

from natlab.data import fairseq_log
from natlab.data.markup import Column, check_order
from natlab.data.read import read_lines
from natlab.data.spec import TextSpec, columns_of, has_source, is_bare, name_of, read_rows
from natlab.errors import UserError
from natlab.files import replacing, write_lines

SOURCE = "source.txt"


def _has_columns(lines: list[str]) -> bool:
    return 2 * sum("\t" in line.strip() for line in lines) > sum(map(bool, lines))


@dataclass(frozen=True)
class TextSet:
    sources: list[str] | None
    references: list[list[str]]  # [reference][line]
    files: list[Column] = field(
        default_factory=list, compare=False
    )  # the user's, if read from them

    @classmethod
    def read(cls, spec: TextSpec) -> "TextSet":
        """From users' files. Blank lines stay, but for those at the very end."""
        if is_bare(spec):
            return cls(None, [])
        rows = list(read_rows(spec))
        while rows and not "".join(rows[-1]).strip():
            rows.pop()
        if not rows:
            raise UserError(f"{name_of(spec)} holds no text. Give one sentence a line.")
        columns = [list(column) for column in zip(*rows, strict=True)]
        sources = columns.pop(0) if has_source(spec) else None
        for side, lines in [("source", sources), ("reference", list(chain(*columns)))]:
            if lines and not "".join(lines).strip():
                raise UserError(
                    f"Every {side} line of {name_of(spec)} is blank. Check its columns."
                )
        return cls(sources, columns, columns_of(spec))

    @classmethod
    def load(cls, folder: Path) -> "TextSet":
        count = len(list(folder.glob("reference-*.txt")))
        references = [list(read_lines(folder / f"reference-{n + 1}.txt")) for n in range(count)]
        source = folder / SOURCE
        return cls(list(read_lines(source)) if source.exists() else None, references)

    def save(self, folder: Path) -> None:
        with replacing(folder) as partial:
            partial.mkdir()
            if self.sources:
                write_lines(partial / SOURCE, self.sources)
            for number, lines in enumerate(self.references, 1):
                write_lines(partial / f"reference-{number}.txt", lines)

    def __len__(self) -> int:
        return len(self.sources or next(iter(self.references), []))

    def rows(self) -> Iterator[tuple[str, ...]]:
        """Each source with its references; nothing for a set without sources."""
        return zip(self.sources, *self.references, strict=True) if self.sources else iter(())

    def read_outputs(self, path: Path, system: str | None = None) -> list[str]:
        """Someone's translations of this set. `system` chooses among those of an XML file."""
        column = Column(path, "hyp", system)
        check_order([*self.files, column])
        lines = list(column.lines())
        if not lines:
            raise UserError(f"{path} holds no text. Give one translation a line.")
        if fairseq_log.is_log(lines):
            lines = fairseq_log.translations(lines, path, len(self))
        if _has_columns(lines) and not any(
            map(_has_columns, [self.sources or [], *self.references])
        ):
            raise UserError(
                f"{path} has a tab in most lines, so its other columns would be scored as words. "
                "Keep only the translations, in the test set's order, or give fairseq's whole log."
            )
        lines = [normalize("NFC", line) for line in lines]
        if not len(self):
            return lines
        if len(lines) < len(self) or "".join(lines[len(self) :]).strip():
            raise UserError(
                f"Line counts differ: {path} has {len(lines):,}, its test set has {len(self):,}. "
                "Give one translation a line, and a blank line for a missing one."
            )
        return lines[: len(self)]
