"""Named public corpora, and fetching their files whole and checked."""

import gzip
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from natlab.errors import UserError
from natlab.files import replacing

_MULTI30K = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)


@dataclass(frozen=True)
class Download:
    path: str  # under the data folder
    url: str  # of a gzipped text
    sha256: str  # of the text, unpacked


def _multi30k(path: str, upstream: str, sha256: str) -> Download:
    return Download(f"multi30k-de-en/{path}", f"{_MULTI30K}/{upstream}.gz", sha256)


# Name, then language.
DOWNLOADS: dict[str, dict[str, Download]] = {
    "multi30k-de-en/train": {
        "de": _multi30k(
            "train.de.gz",
            "train.de",
            "2c2b73fd2b548fbcde3a875e0a78d6ee94d498bfdee6bd3eae3945779e9ddf72",
        ),
        "en": _multi30k(
            "train.en.gz",
            "train.en",
            "460a15fbd157e34a7a9957ee388c1ca247fe47af3ef25fb50442af6c274e0fc6",
        ),
    },
    "multi30k-de-en/valid": {
        "de": _multi30k(
            "valid.de", "val.de", "660e09eb7e1da2f856ea13ee5ad3cf6d36b3d5b0b733c857e94c5747a3dfc660"
        ),
        "en": _multi30k(
            "valid.en", "val.en", "1f2a23d992769b5b3d209b0a10dd0b77c08cceb1f20dfb97ed0aafa49d107227"
        ),
    },
    "multi30k-de-en/test2016": {
        "de": _multi30k(
            "test2016.de",
            "test_2016_flickr.de",
            "4be6b5b3236b79c25475c6bb829800a7ce559e9ba7a1f6c2394fe4d40be46d16",
        ),
        "en": _multi30k(
            "test2016.en",
            "test_2016_flickr.en",
            "399a4382932c1aadd3ceb9bef1008d388a64c76d4ae4e9d4728c6f4301cac182",
        ),
    },
}


def data_folder() -> Path:
    return Path(os.environ.get("NATLAB_DATA") or user_cache_path("natlab"))


def fetch(url: str, sha256: str, path: Path) -> None:
    """Put the text at `path`, still gzipped if that ends in .gz. A file already there is kept."""
    import requests

    remedy = f"Try again, or put the file at {path} yourself."
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        with replacing(path) as partial:
            found = hashlib.sha256()
            try:
                with requests.get(url, stream=True, timeout=30) as reply:
                    reply.raise_for_status()
                    opener = gzip.open if path.suffix == ".gz" else open
                    with gzip.open(reply.raw) as text, opener(partial, "wb") as file:
                        while block := text.read(1 << 20):
                            found.update(block)
                            file.write(block)
            except Exception as error:  # the network, HTTP and gzip layers each have their own
                raise UserError(f"Could not download {url}: {error}. {remedy}") from None
            if found.hexdigest() != sha256:
                raise UserError(f"{url} does not have the expected checksum. {remedy}")
