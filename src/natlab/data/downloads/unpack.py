"""Taking files out of an archive. Only the bytes of the wanted members are copied, to names that
the caller chose, so an archive's own paths and links never reach the disk."""

import fnmatch
import gzip
import posixpath
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

type Member = tuple[str, IO[bytes] | None]  # a name, and the content if it is a plain file


def _members(archive: Path, zipped: bool) -> Iterator[Member]:
    if zipped:
        with zipfile.ZipFile(archive) as files:
            for info in files.infolist():
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                yield info.filename, None if is_link or info.is_dir() else files.open(info)
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                yield member.name, tar.extractfile(member) if member.isfile() else None
            while tar.fileobj.read(1 << 20):  # the compression's own checksum is at the very end
                pass


def _copy(content: IO[bytes] | gzip.GzipFile, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with content, target.open("wb") as file:
        shutil.copyfileobj(content, file, 1 << 20)


def unpack(archive: Path, url: str, wanted: Mapping[str, Path]) -> None:
    """Copy the one member that each pattern matches to its path."""
    found = set()
    for given, content in _members(archive, url.endswith(".zip")):
        name = posixpath.normpath(given)
        if name.startswith(("/", "../")):
            raise ValueError(f"its member {given} points outside the archive")
        for pattern in (pattern for pattern in wanted if fnmatch.fnmatchcase(name, pattern)):
            if content is None or pattern in found:
                raise ValueError(f"its member {given} is a link, or one of several {pattern}")
            _copy(content, wanted[pattern])
            found.add(pattern)
    if missing := wanted.keys() - found:
        raise ValueError(f"it holds no {min(missing)}")


def unpack_one(file: Path, url: str, target: Path) -> None:
    """For an upstream file that is one text, gzipped or not."""
    with gzip.open(file) if url.endswith(".gz") else file.open("rb") as content:
        _copy(content, target)
