"""Checking users' settings against the plain dataclasses that hold them."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from natlab.errors import UserError, suggest

T = TypeVar("T")
Key = tuple[str | int, ...]  # a setting's place in a study, from the top


class SettingError(UserError):
    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, key))}: {problem}" if key else problem)
        self.key = key


@cache
def _adapter(kind: Any) -> TypeAdapter:
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True))


def _value(kind: Any, value: Any, key: Key) -> Any:
    nested = [part for part in (kind, *get_args(kind)) if is_dataclass(part)]
    if nested:  # a bare `noise:` asks for the defaults
        return checked(nested[0], value, key)  # type: ignore[arg-type]
    if isinstance(value, bool) and kind in (int, float):
        raise SettingError(key, f"expected a number, not {str(value).lower()}.")
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        found = f"{problem['msg']}, not {problem['input']!r}."
        raise SettingError(key, found[0].lower() + found[1:]) from None


def checked(cls: type[T], values: Any, key: Key = ()) -> T:
    """An instance of a dataclass, or an error that names the setting at fault."""
    known = {field.name: field for field in fields(cls)}  # type: ignore[arg-type]
    values = {} if values is None else values
    if not isinstance(values, Mapping):
        raise SettingError(
            key, f"expected keys such as {', '.join(list(known)[:3])}, not {values!r}."
        )
    for name in values:
        if name not in known:
            raise SettingError((*key, name), f"unknown key. {suggest(name, known)}")
    for name, field in known.items():
        if name not in values and field.default is MISSING and field.default_factory is MISSING:
            raise SettingError(key, f"the key '{name}' is missing. Add it.")
    kinds = get_type_hints(cls)
    given = {name: _value(kinds[name], value, (*key, name)) for name, value in values.items()}
    try:
        return cls(**given)
    except ValueError as error:
        blamed = [name for name in values if str(error).startswith(f"{name} ")]
        raise SettingError((*key, *blamed), f"{error}.") from None
