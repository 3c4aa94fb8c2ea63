"""Checking users' settings against the plain dataclasses that hold them."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import Any, get_args, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from natlab.errors import UserError, suggest
from natlab.spelling import as_written

type Key = tuple[str | int, ...]  # a setting's place in a study, from the top
LARGEST = 2**63 - 1  # of whole numbers, as NumPy and PyTorch hold them
_kinds: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


class SettingError(UserError):
    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, key))}: {problem}" if key else problem)
        self.key, self.problem = key, problem


@cache
def _adapter(kind: Any) -> TypeAdapter:
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True))


def _is_text(kind: Any) -> bool:
    """Whether a type holds nothing else, as `str | None` and `list[str]` do."""
    parts = get_args(kind)
    return all(map(_is_text, parts)) if parts else kind in (str, type(None), ...)


def _value(kind: Any, value: Any, key: Key) -> Any:
    nested = [part for part in (kind, *get_args(kind)) if is_dataclass(part)]
    if nested:  # a bare `noise:` asks for the defaults
        return checked(nested[0], value, key)  # type: ignore[arg-type]
    if isinstance(value, bool) and kind in (int, float):
        raise SettingError(key, f"expected a number, not {str(value).lower()}.")
    try:
        value = _adapter(kind).validate_python(as_written(value) if _is_text(kind) else value)
    except ValidationError as error:
        problem = error.errors()[0]
        found = f"{problem['msg']}, not {reprlib.repr(problem['input'])}."
        if problem["type"] == "string_type" and isinstance(problem["input"], bool | None):
            found += " If that is a name, put it in quotes."
        raise SettingError(key, found[0].lower() + found[1:]) from None
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, int) and abs(item) > LARGEST for item in items):
        raise SettingError(key, f"a whole number can be at most {LARGEST:,}.")
    return value


def checked[T](cls: type[T], values: Any, key: Key = ()) -> T:
    """An instance of a dataclass, or an error that names the setting at fault."""
    known = {field.name: field for field in fields(cls)}  # type: ignore[arg-type]
    values = {} if values is None else values
    if not isinstance(values, Mapping):
        raise SettingError(
            key, f"expected keys such as {', '.join(list(known)[:3])}, not {reprlib.repr(values)}."
        )
    for name in values:
        if name not in known:
            raise SettingError((*key, name), f"unknown key. {suggest(name, known)}")
    for name, field in known.items():
        if name not in values and field.default is MISSING and field.default_factory is MISSING:
            raise SettingError(key, f"the key '{name}' is missing. Add it.")
    kinds = _kinds(cls)
    given = {name: _value(kinds[name], value, (*key, name)) for name, value in values.items()}
    try:
        return cls(**given)
    except ValueError as error:
        blamed = [name for name in values if str(error).startswith(f"{name} ")]
        raise SettingError((*key, *blamed), f"{error}.") from None
