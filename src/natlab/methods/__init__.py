"""One file a method. A method is found by its file's name, here or among a study's own files."""

import importlib
import inspect
import pkgutil
import sys
import traceback
from pathlib import Path
from types import ModuleType

from natlab.errors import UserError
from natlab.files import digest
from natlab.methods.base import Method

OWN = "natlab_method_"  # begins the module name of a user's method file


def built_in() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name != "base")


def _import_file(file: Path) -> ModuleType:
    name = f"{OWN}{digest(file)[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
        except Exception as error:
            del sys.modules[name]
            frames = [
                f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)
            ]
            line = frames[-1].lineno if frames else getattr(error, "lineno", 1)
            raise UserError(f"{file}, line {line}: {type(error).__name__}: {error}") from None
    return sys.modules[name]


def find_method(name: str) -> type[Method]:
    """The method of a built-in name, or of a path ending in `.py`."""
    if name.endswith(".py"):
        module = _import_file(Path(name))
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
