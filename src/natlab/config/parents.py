"""Whether a system's parents suit its method and its settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from natlab.config.schema import SystemEntry
from natlab.errors import suggest
from natlab.parts.options import INHERITED
from natlab.settings import Key, SettingError

if TYPE_CHECKING:
    from natlab.methods.base import Blueprint, Method


def check_parents(
    method: "type[Method]", entry: SystemEntry, networks: "Mapping[str, Blueprint]", key: Key
) -> None:
    from natlab.methods import parents_for
    from natlab.methods.base import Assembly

    roles = list(method.needs) if issubclass(method, Assembly) else ["init", *method.needs]
    for role in entry.parents.keys() - set(roles):
        raise SettingError(
            (*key, role), f"{entry.method} has no such parent. {suggest(role, roles)}"
        )
    for role, parent in entry.parents.items():
        if parent not in networks:
            problem = f"'{parent}' is a pretrained model. It can teach, through distil_from."
            raise SettingError((*key, role), problem)
    for role in method.needs:
        parent = entry.parents.get(role, "")
        if not (parent and method.accepts(role, networks[parent].method)):
            wanted = " or ".join(parents_for(method, role))
            problem = f"{entry.method} needs `parents: {{{role}: S}}`, with S a {wanted} system."
            raise SettingError((*key, role), problem)


def check_tuned_parents(
    network: "Blueprint", entry: SystemEntry, candidates: "Mapping[str, list[Blueprint]]", key: Key
) -> None:
    """Its settings must suit whichever of a parent's trials wins."""
    for role, parent in entry.parents.items():
        taken = set(INHERITED) - set(entry.model or {}) if role == "init" else set()
        for other in candidates.get(parent, []):
            try:
                for name in sorted(taken):
                    if getattr(network.shape, name) != (value := getattr(other.shape, name)):
                        raise ValueError(f"model.{name} must be {value}, as in its parent")
                network.method.check(replace(network, parents={**network.parents, role: other}))
            except ValueError as error:
                problem = f"with one of the trials of '{parent}', {error}."
                remedy = "Tune that key without this system first, and then give its value."
                raise SettingError((*key, "parents", role), f"{problem} {remedy}") from None
