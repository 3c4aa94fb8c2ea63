"""The plain ways to make a download: from single files, from an archive and from sacreBLEU."""

import copy
from collections.abc import Mapping
from pathlib import Path

from natlab.data.downloads.download import Workspace
from natlab.data.downloads.transfer import upstream
from natlab.data.downloads.unpack import unpack, unpack_one


def from_files(urls: Mapping[str, str], space: Workspace) -> None:
    for key, url in urls.items():
        with upstream(url, space.archives) as file:
            unpack_one(file, url, space.work / key)
            space.check(key)


def from_archive(url: str, members: Mapping[str, str], space: Workspace) -> None:
    with upstream(url, space.archives) as archive:
        unpack(archive, url, {member: space.work / key for key, member in members.items()})
        space.check(*members)


def from_sacrebleu(name: str, pair: str, space: Workspace) -> None:
    """The source and the default reference, exactly as `sacrebleu -t NAME -l PAIR` has them."""
    from sacrebleu.dataset import DATASETS

    dataset, raw = copy.copy(DATASETS[name]), space.work / "raw"
    # sacreBLEU parses the files that are put here, and neither fetches nor unpacks.
    vars(dataset).update(_outdir=str(space.work), _rawdir=str(raw), maybe_download=lambda: None)
    (url,), (md5,) = dataset.data or [], dataset.md5 or []
    with upstream(url, space.archives, md5) as archive:
        unpack(archive, url, {member: raw / member for member in dataset.langpairs[pair]})
        texts = dataset.get_source_file(pair), dataset.get_reference_files(pair)[0]
        for language, text in zip(pair.split("-"), texts, strict=True):
            Path(text).replace(space.work / language)
            space.check(language)
