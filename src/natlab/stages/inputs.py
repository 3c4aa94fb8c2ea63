"""Getting a study's texts and models in, and checking them before anything is trained."""

from pathlib import Path

from natlab.data import downloads, synthetic
from natlab.data.read import read_rows
from natlab.data.sets import TextSet
from natlab.files import copy, write_lines
from natlab.stages import Settings


def download(settings: Settings, file: Path) -> None:
    downloads.fetch(settings["url"], settings["sha256"], file)


def synthesise(settings: Settings, tsv: Path) -> None:
    pairs = synthetic.generate(settings["name"], settings["pairs"], settings["seed"])
    write_lines(tsv, map("\t".join, pairs))


def text_set(settings: Settings, folder: Path) -> None:
    TextSet.read(settings["files"]).save(folder)


def outputs(settings: Settings, test: Path, text: Path) -> None:
    write_lines(text, TextSet.load(test).read_outputs(Path(settings["file"])))


def model(settings: Settings, folder: Path) -> None:
    copy(Path(settings["from"]), folder)


def check(settings: Settings, mark: Path) -> None:
    """Its inputs are checked by being made. That leaves corpora that only some systems read."""
    pairs = sum(1 for part in settings["corpora"] for _ in read_rows(part))
    write_lines(mark, [f"The inputs are sound, with {pairs} pairs distilled elsewhere."])
