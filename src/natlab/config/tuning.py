"""A system's `tune`: search options, which one model serves, and settings that need trials."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from natlab.config.schema import MAX_TRIALS, NAME, Settings, SystemEntry
from natlab.files import fingerprint
from natlab.settings import Key, SettingError

Grid = dict[str, list[Any]]
SECTIONS = ("model", "training", "options")


def searched(tune: Grid) -> Grid:
    return {name: values for name, values in tune.items() if "." not in name}


def trained(tune: Grid) -> Grid:
    return {name: values for name, values in tune.items() if "." in name}


def size(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def combinations(grid: Grid) -> Iterator[Settings]:
    return (dict(zip(grid, row, strict=True)) for row in product(*grid.values()))


def check_keys(entry: SystemEntry, key: Key) -> None:
    for name, values in entry.tune.items():
        section, option = name.split(".", 1) if "." in name else ("decode", name)
        if "." in name and section not in SECTIONS:
            problem = "give a search option, as in `beam`, or a key of model, training or options"
            raise SettingError((*key, name), f"{problem}, as in `training.lr`.")
        if "." in name and not entry.method:
            raise SettingError((*key, name), "only a system with a `method` can tune this.")
        if option in (getattr(entry, section) or {}) or not values:
            problem = f"list the values to try here, and leave the key out of `{section}`."
            raise SettingError((*key, name), problem)
    if (count := size(trained(entry.tune))) > MAX_TRIALS:
        problem = f"every combination is trained, which makes {count:,} trials"
        raise SettingError(key, f"{problem}, and the limit is {MAX_TRIALS}. List fewer values.")


def with_values(entry: SystemEntry, values: Settings) -> SystemEntry:
    """The entry of a plain system that has these values."""
    sections: dict[str, Any] = {}
    for name, value in values.items():
        section, option = name.split(".", 1)
        sections.setdefault(section, dict(getattr(entry, section) or {}))[option] = value
    return replace(entry, **sections, tune=searched(entry.tune))


def trial_name(system: str, values: Settings) -> str:
    """By its values alone, so that it stays as the grid grows."""
    label = "+".join(f"{key}={values[key]}" for key in sorted(values))
    # Snakemake cannot pass a comma to a cluster's job.
    plain = NAME.fullmatch(f"{system}@{label}") and "," not in label
    return f"{system}@{label if plain else f'trial={fingerprint(values)[:8]}'}"


def without(made: dict[str, Any] | None, tune: Grid) -> dict[str, Any] | None:
    """A setup less its tuned keys, whose values are not known before the run."""
    return made and made | {
        section: {k: v for k, v in made[section].items() if f"{section}.{k}" not in tune}
        for section in SECTIONS
        if section in made
    }
