"""One file a method. A method is found by its file's name, here or among a study's own files."""

import importlib
import inspect
import pkgutil
from pathlib import Path

from natlab.errors import UserError
from natlab.methods.base import Method
from natlab.user_code import UserCode


def built_in() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name != "base")


def find_method(name: str) -> type[Method]:
    """The method of a built-in name, or of a path ending in `.py`."""
    if name.endswith(".py"):
        module = UserCode(Path(name)).load()
    elif name in built_in():
        module = importlib.import_module(f"{__name__}.{name}")
    else:
        raise UserError(f"This natlab has no method '{name}'. It has {', '.join(built_in())}.")
    found = [
        value
        for _, value in inspect.getmembers(module, inspect.isclass)
        if issubclass(value, Method) and value.__module__ == module.__name__
    ]
    if len(found) != 1:
        raise UserError(f"{name} must define one subclass of Method; it defines {len(found)}.")
    return found[0]


def parents_for(method: type[Method], role: str) -> list[str]:
    """The built-in methods that can be its parent in this role."""
    return [name for name in built_in() if method.accepts(role, find_method(name))]
