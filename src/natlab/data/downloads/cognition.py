"""CoGnition's compound test set, with the word classes that its scorer assumes."""

from collections.abc import Mapping

from natlab.data.downloads.download import Workspace
from natlab.data.downloads.plain import from_files
from natlab.files import write_lines

CLASSES = {
    "preposition": "about around before behind except for from inside like near on to toward "
    "towards under with without",
    "verb": "asked visited heard lost hated stopped woke found watched took saw told caught liked "
    "left gave invited met chose",
    "determiner": "the every any another each",
    "adjective": "small red dirty lazy smart large special silly quiet empty fake",
    "noun": "dog doctor sandwich hat waiter lawyer peanut farmer car girl boyfriend child chair "
    "building clown bee apartment farm airplane",
    "modifier": "mod0 mod1 mod2",
}


def with_classes(urls: Mapping[str, str], space: Workspace) -> None:
    from_files(urls, space)
    rows = (f"{atom}\t{kind}" for kind, atoms in CLASSES.items() for atom in atoms.split())
    write_lines(space.work / "classes", rows)
