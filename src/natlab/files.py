"""Writing files whole or not at all, and naming things by their content."""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from natlab.errors import UserError


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def remove(path: Path) -> None:
    """A file, a link or a folder, if it is there."""
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Delete it so that a kill cannot leave half a folder under its name."""
    remove(path.rename(_partial(path)))


def is_locked(path: Path) -> bool:
    """Whether someone holds a `FileLock` on it. Trying that lock would write to the file."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (FileNotFoundError, BlockingIOError) as error:
        return isinstance(error, BlockingIOError)
    return False


def put_in_place(written: Path, path: Path) -> None:
    """Rename, once the data is on the disk: after a power cut, a name must not stand for less."""
    for file in (
        [] if written.is_symlink() else filter(Path.is_file, [written, *written.rglob("*")])
    ):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
    old = _partial(path)
    if path.is_dir() and not path.is_symlink():
        path.replace(old)  # deleting it in place could leave half a folder
    written.replace(path)
    remove(old)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def check_writable(*folders: Path) -> None:
    """Each folder, or else the one that it would be made in. Only trying tells for every disk."""
    for folder in folders:
        try:
            folder = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise UserError(
                f"Cannot write in {folder.absolute()}: {error.strerror}. natlab keeps its results "
                "in the working folder. Make that writable, or work in another."
            ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, for a file or a folder, that becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(path)
    try:
        yield partial
        put_in_place(partial, path)
    finally:
        remove(partial)


def remove_partials(folder: Path) -> None:
    """Delete what killed jobs were writing. Nothing may be at work in the folder."""
    for path in list(folder.rglob(".*.partial")):
        remove(path)


def link(path: Path, target: Path) -> None:
    """A relative link, so that the results can be moved."""
    with replacing(path) as partial:
        partial.symlink_to(os.path.relpath(target, path.parent))


@contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        yield file


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with writing(path) as file:
        file.writelines(f"{line}\n" for line in lines)


def show(text: str) -> None:
    """Print it, whatever the terminal's encoding."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), flush=True)


def write_json(path: Path, value: Any) -> None:
    write_lines(path, [json.dumps(value, indent=1, ensure_ascii=False)])


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def optional_json(path: Path) -> Any:
    """For a record that can be done without. None if it is missing or damaged."""
    try:
        return read_json(path)
    except (OSError, ValueError):
        return None


def copy(source: Path, target: Path) -> None:
    """Copy a file, or a folder's files."""
    with replacing(target) as partial:
        if source.is_dir():
            partial.mkdir()
            for file in filter(Path.is_file, source.glob("[!.]*")):
                shutil.copyfile(file, partial / file.name)
        else:
            shutil.copyfile(source, partial)


def check_format(found: object, supported: int, path: Path, oldest: int = 0) -> None:
    if found not in range(oldest or supported, supported + 1):
        raise UserError(
            f"{path} has format version {found}, and this natlab reads version {supported}. "
            "Use the release that wrote it, or a later one."
        )


def canonical(value: Any) -> str:
    """JSON that is the same for equal values."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def mode_of(path: Path) -> int:
    """0 if nothing is there. Unlike `is_file` since Python 3.14, it raises if it cannot look."""
    try:
        return path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return 0


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(canonical(values).encode()).hexdigest()[:16]


def digest(*paths: Path) -> str:
    """SHA-256 of the files joined end to end; a folder stands for its files, by name."""
    total = hashlib.sha256()
    for path in paths:
        for part in sorted(filter(Path.is_file, path.glob("[!.]*"))) if path.is_dir() else [path]:
            with part.open("rb") as file:
                while block := file.read(1 << 20):
                    total.update(block)
    return total.hexdigest()
