"""How a study's systems lean on each other: as teachers, as parents, and for their weights."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from natlab.config.evaluations import known
from natlab.config.schema import SystemEntry, check_names
from natlab.settings import Key, SettingError
from natlab.spelling import as_written


def edges(entry: SystemEntry) -> dict[Key, str]:
    found: dict[Key, str] = {("parents", role): name for role, name in entry.parents.items()}
    if isinstance(entry.distil_from, str | int | float):
        found["distil_from",] = str(as_written(entry.distil_from))
    if entry.weights_from:
        found["weights_from",] = entry.weights_from
    return found


def in_order(entries: dict[str, SystemEntry]) -> list[str]:
    """Parents and teachers first."""
    for name, entry in entries.items():
        for key, other in edges(entry).items():
            where = ("systems", name, *key)
            if entries[known(other, entries, "system", where)].outputs:
                raise SettingError(
                    where, f"'{other}' has only outputs. Name a system with a model."
                )
    try:
        graph = {name: edges(entry).values() for name, entry in entries.items()}
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"these systems form a cycle: {' needs '.join(cycle)}. Remove one of its edges."
        raise SettingError(("systems", cycle[0]), problem) from None


def twins(
    entries: dict[str, SystemEntry], trained: Collection[str], seed: int
) -> Iterator[tuple[str, str, SystemEntry]]:
    """Each system that training has a part in, with its twin's name and entry. A twin leans on the
    twins of its own seed, as if the whole study had been run again."""
    names: dict[str, str] = {}
    for name in in_order(entries):
        entry = entries[name]
        if name in trained or names.keys() & edges(entry).values():
            twin = names[name] = f"{name}@seed={seed}"
            if twin in entries:
                raise SettingError(("systems", twin), "`seeds` makes this name too. Rename it.")
            check_names([*entries, twin], ("seeds",))
            moved: dict[Any, Any] = {key[-1]: names.get(to, to) for key, to in edges(entry).items()}
            parents = {role: moved.pop(role) for role in entry.parents}
            yield name, twin, replace(entry, parents=parents, **moved)
