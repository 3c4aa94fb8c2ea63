"""Resolving a pretrained system. Nothing here needs the network, or imports transformers."""

import re
from dataclasses import dataclass
from pathlib import Path

from natlab.config.schema import SystemEntry
from natlab.config.texts import existing
from natlab.data.codec import Languages
from natlab.errors import UserError
from natlab.pretrained.folder import check_installed, needed
from natlab.pretrained.options import Codes, Prompt
from natlab.settings import Key, SettingError

HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    name: str  # on Hugging Face, or a folder
    revision: str | None
    files: list[str]  # of a folder
    prompt: Prompt


def pretrained_of(entry: SystemEntry, languages: Languages, system: Key) -> Pretrained:
    """A folder wins over a model of the same name, as it does in transformers."""
    name, key, files = str(entry.pretrained), (*system, "pretrained"), list[str]()
    try:
        check_installed()
    except UserError as error:
        raise SettingError(key, str(error)) from None
    if languages.text.tokenised:
        raise SettingError(key, "reads and writes plain text, and the study has text.tokenised.")
    if "://" in name:  # an address may hold a token, so it is not repeated
        raise SettingError(key, "give the model's name, such as google-t5/t5-small, or a folder.")
    if not HUB_NAME.fullmatch(name) or Path(name).is_dir():
        name = existing(name, key, folder=True)
        small, weights = needed(file.name for file in Path(name).iterdir() if file.is_file())
        if not (small and weights):
            raise SettingError(key, f"{name} is not a model that transformers has saved.")
        if entry.revision:
            raise SettingError((*system, "revision"), f"{name} is a folder, and has none.")
        files = small + weights
    prompt = Prompt(prefix=entry.prefix, codes=entry.codes or Codes())
    return Pretrained(name=name, revision=entry.revision, files=files, prompt=prompt)
