"""`--config KEY=VALUE`. Snakemake parses it, and natlab gives it the meaning it has in a file."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from natlab.errors import UserError
from natlab.settings import Key
from natlab.spelling import each_scalar, scalar


def for_snakemake(words: list[str]) -> Iterator[str]:
    """A command line on which Snakemake neither stumbles over an override nor respells it."""
    inside = False
    for word in words:
        if word.startswith("--config="):
            yield "--config=" + _override(word.removeprefix("--config="))
        else:
            yield _override(word) if inside and not word.startswith("-") else word
        inside = word in ("--config", "-C") or (inside and not word.startswith("-"))


def _override(word: str) -> str:
    if not (found := re.fullmatch(r"([a-zA-Z_][\w-]*\w)=(.*)", word, re.DOTALL)):
        raise UserError(
            "--config takes a top-level key and its value, such as seed=2 or "
            f"'model={{dim: 256}}', not '{word}'. Put targets before it."
        )
    key, text = found[1], found[2].strip("'\"")
    return f"{key}=!!str {text}" if hasattr(scalar(text), "spelling") else word


def meaning(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Snakemake leaves `false`, `null` and every number inside brackets as text."""
    return each_scalar(lambda v: scalar(v) if isinstance(v, str) else v, dict(overrides))


def overridden(overrides: Any, key: Key) -> bool:
    """Whether a key's value comes from the overrides, and from nowhere else."""
    for part in key:
        if not isinstance(overrides, Mapping):
            break
        if part not in overrides:
            return False
        overrides = overrides[part]
    return not isinstance(overrides, Mapping)
