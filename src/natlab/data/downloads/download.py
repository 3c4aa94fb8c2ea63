"""One named download: making its files, checking them and putting them in place."""

import gzip
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from natlab.data.read import opened, read_lines
from natlab.errors import UserError
from natlab.files import digest, put_in_place


@dataclass(frozen=True)
class File:
    path: str  # under the data folder
    sha256: str | None = None  # of the text, unpacked


@dataclass(frozen=True)
class Download:
    make: Callable[["Workspace"], None]
    texts: dict[str, File]  # by language
    lines: int | None = None
    cter: dict[str, File] = field(default_factory=dict)

    @property
    def files(self) -> dict[str, File]:
        return self.texts | self.cter


@dataclass(frozen=True)
class Workspace:
    """What a download's `make` is given. It writes each file's plain text to `work / key`."""

    download: Download
    archives: Path
    work: Path

    def check(self, *keys: str) -> None:
        """`make` calls this while it holds the upstream file, so that a bad one is not kept."""
        for key in keys:
            file, expected = self.download.files[key], self.download.lines
            if file.sha256 and digest(self.work / key) != file.sha256:
                raise ValueError(f"its text for {file.path} does not have the expected checksum")
            if key in self.download.texts:
                lines = sum(1 for _ in read_lines(self.work / key))
                if lines != (expected or lines) or not lines:
                    problem = f"it gives {lines:,} lines for {file.path}"
                    raise ValueError(problem + (f", not {expected:,}" if expected else ""))


def data_folder() -> Path:
    return Path(os.environ.get("NATLAB_DATA") or user_cache_path("natlab")).expanduser()


def _same(one: Path, other: Path) -> bool:
    return all(a == b for a, b in zip_longest(read_lines(one), read_lines(other)))


def _install(work: Path, paths: dict[str, Path], aligned: list[str]) -> None:
    missing = {key: path for key, path in paths.items() if not path.exists()}
    for key in aligned if missing.keys() & aligned else []:
        if key not in missing and not _same(work / key, paths[key]):
            raise UserError(f"{paths[key]} is another text, and its other side is missing.")
    for key, path in missing.items():
        made = work / (f"{key}.gz" if path.suffix == ".gz" else key)
        if path.suffix == ".gz":
            with opened(work / key) as text, gzip.GzipFile(made, "wb", 4, mtime=0) as file:
                shutil.copyfileobj(text, file, 1 << 20)
        put_in_place(made, path)


def fetch(name: str, download: Download) -> None:
    """Put a download's files in the data folder. Those already there are kept."""
    folder = data_folder()
    paths = {key: folder / file.path for key, file in download.files.items()}
    stem = folder / name
    # Beside the files, so that a rename puts them in place. The lock makes a fixed name safe.
    work = stem.with_name(f".{stem.name}.partial")
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(stem.with_name(f".{stem.name}.lock")):
            if all(map(Path.exists, paths.values())):
                return
            shutil.rmtree(work, ignore_errors=True)
            try:
                work.mkdir()
                download.make(Workspace(download, folder / "archives", work))
                _install(work, paths, list(download.texts))
            finally:
                shutil.rmtree(work, ignore_errors=True)
    except (UserError, OSError) as error:
        problem = error if isinstance(error, UserError) else f"{error}. Set NATLAB_DATA elsewhere."
        missing = " and ".join(str(path) for path in paths.values() if not path.exists())
        raise UserError(
            f"Could not download {name}. {problem} Or put the text itself at {missing}."
        ) from None
