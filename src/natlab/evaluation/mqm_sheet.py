"""The blinded sheet that MQM annotators fill in."""

import csv
import random
import re
from collections.abc import Mapping
from pathlib import Path

from openpyxl import Workbook
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.worksheet.datavalidation import DataValidation

from natlab.errors import UserError
from natlab.evaluation.mqm import CATEGORIES, NO_ERROR, SEVERITIES
from natlab.files import fingerprint, replacing

WIDTHS = {
    "id": 19,
    "source": 55,
    "translation": 55,
    "category": 27,
    "severity": 10,
    "comment": 30,
    "annotator": 14,
}
INSTRUCTIONS = {
    "Task": "Judge each translation against its source. The translations of a sentence stand "
    "together, in random order. An empty cell is an empty translation.",
    "One error": "Choose its category and its severity. The comment is yours to use; it is not "
    "scored.",
    "More errors": "Copy the whole row, insert the copy, and note the next error there. Never "
    "change an id.",
    NO_ERROR: f"Choose the category '{NO_ERROR}'. A row left blank counts as not judged.",
    "Your name": "Write it once in the annotator column. If people share a file, each writes "
    "theirs in every row that they fill.",
    "major": "The error changes the meaning or misleads the reader.",
    "minor": "The error is noticeable, but the meaning is intact.",
    **CATEGORIES,
}
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
FORMULA_START = re.compile(r"^(?=\s*[=+\-@])")
ROW_ID = re.compile(r"L\d{1,18}-[0-9a-f]{10}", re.IGNORECASE)


def row_id(line: int, source: str, translation: str) -> str:
    """Names no system, so needs no key. The letter stops Excel from seeing a number or a date."""
    return f"L{line + 1}-{fingerprint(source, translation)[:10]}"


def printable(text: str) -> str:
    """A workbook cannot hold control characters; annotators should see that one was there."""
    return UNPRINTABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


def export_sheet(
    folder: Path, sources: list[str], outputs: Mapping[str, list[str]], size: int, seed: int
) -> None:
    """Write sheet.xlsx and sheet.csv, with the distinct translations of up to `size` sentences."""
    lines = [line for line, source in enumerate(sources) if source.strip()]
    if not lines or not outputs or size < 1:
        raise UserError("An MQM sheet needs at least one source sentence and one system.")
    generator = random.Random(seed)
    rows = [list(WIDTHS)]
    for line in sorted(generator.sample(lines, min(size, len(lines)))):
        translations = sorted({output[line] for output in outputs.values()})
        generator.shuffle(translations)
        for translation in translations:
            texts = sources[line], translation
            rows.append([row_id(line, *texts), *map(printable, texts), "", "", "", ""])
    write_workbook(folder / "sheet.xlsx", rows)
    # Excel needs the byte order mark to read UTF-8, and the apostrophe to see no formula.
    with (
        replacing(folder / "sheet.csv") as partial,
        partial.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        csv.writer(file).writerows([FORMULA_START.sub("'", text) for text in row] for row in rows)


def write_workbook(path: Path, rows: list[list[str]]) -> None:
    book = Workbook()
    sheet, guide = book.active, book.create_sheet("Instructions")
    sheet.title, sheet.freeze_panes = "Annotations", "A2"
    wrapped, bold = Alignment(wrap_text=True, vertical="top"), Font(bold=True)
    grey = PatternFill("solid", fgColor="EEEEEE")
    sentences: set[str] = set()
    for number, row in enumerate(rows, 1):
        sentences.add(row[0].partition("-")[0])
        for column, text in enumerate(row, 1):
            cell = sheet.cell(number, column, text or None)
            cell.alignment = wrapped
            if text:
                # The prefix keeps the cell text even after someone edits it.
                cell.data_type, cell.quotePrefix = "s", True
            if len(sentences) % 2:
                cell.fill = grey
    choices = {"category": [NO_ERROR, *CATEGORIES], "severity": list(SEVERITIES)}
    for cell in sheet[1]:
        letter, cell.font = cell.column_letter, bold
        sheet.column_dimensions[letter].width = WIDTHS[cell.value]
        if names := choices.get(cell.value):
            menu = DataValidation(
                "list", formula1=f'"{",".join(names)}"', allow_blank=True, showErrorMessage=True
            )
            menu.add(f"{letter}2:{letter}1048576")  # to the last row, as annotators add some
            sheet.add_data_validation(menu)
    for entry in INSTRUCTIONS.items():
        guide.append(entry)
    for term, meaning in guide.rows:
        term.font, term.alignment, meaning.alignment = bold, wrapped, wrapped
    guide.column_dimensions["A"].width, guide.column_dimensions["B"].width = 30, 100
    with replacing(path) as partial:
        book.save(partial)
