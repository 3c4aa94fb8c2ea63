"""Getting a study's texts and models in."""

from pathlib import Path

from natlab.data.sets import TextSet
from natlab.files import copy, write_lines
from natlab.stages import Settings


def text_set(settings: Settings, folder: Path) -> None:
    TextSet.read(settings["files"]).save(folder)


def outputs(settings: Settings, test: Path, text: Path) -> None:
    write_lines(text, TextSet.load(test).read_outputs(Path(settings["file"])))


def model(settings: Settings, folder: Path) -> None:
    copy(Path(settings["from"]), folder)
