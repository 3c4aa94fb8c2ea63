"""The work of the larger commands, one file each. `cli.py` imports one only when it is called."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISREG

from natlab.errors import UserError, suggest
from natlab.files import mode_of, replacing

PACKAGE = Path(__file__).parents[1]
STUDIES = PACKAGE / "studies"


def study_file(name: str) -> Path:
    """A user's file, or a shipped study by its name, also as `config/NAME.yaml`."""
    path, shipped = Path(name), {file.stem: file for file in STUDIES.glob("*.yaml")}
    if S_ISREG(mode_of(path)):
        return path
    for stem, file in shipped.items():
        if name in (stem, f"config/{file.name}"):
            return file
    known = [*map(str, path.parent.glob("*.y*ml")), *sorted(shipped)]
    raise UserError(f"There is no study file {path}. {suggest(name, known)}")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a free name, which becomes `folder` on success. No file of the user's is replaced."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder. Name a new one.")
    with replacing(folder.resolve()) as partial:
        yield partial
