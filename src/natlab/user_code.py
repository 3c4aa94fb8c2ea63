"""A user's method or metric, and the helpers that it imports: what they hold, and running them.

Helpers are the modules beside the file or on PYTHONPATH. They are imported under a name made from
the code, so that two versions can live in one process and neither shadows the caller's modules.
"""

import ast
import builtins
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from natlab.errors import UserError
from natlab.files import fingerprint

OWN = "natlab_method_"  # begins the module name of a user's file
MAIN = ""  # the method file's name among its helpers'
NOT_HELPERS = {"natlab", *sys.stdlib_module_names}


class Source(NamedTuple):
    file: Path
    text: bytes
    tree: ast.Module

    @property
    def is_package(self) -> bool:
        return self.file.name.endswith("__init__.py")


def _parsed(file: Path) -> Source:
    text = file.read_bytes() if file.exists() else b""  # a package needs no __init__.py
    try:
        return Source(file, text, ast.parse(text, file))
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise UserError(f"{file}, line {line}: {type(error).__name__}: {error}") from None


def _meaning(node: Any) -> Any:
    """A tree without docstrings, and without the empty fields that differ between Pythons."""
    if isinstance(node, list):
        idle = (isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant) for n in node)
        return [_meaning(item) for item, skip in zip(node, idle, strict=True) if not skip]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {k: _meaning(v) for k, v in ast.iter_fields(node) if v is not None}
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]


def _imported(source: Source, module: str) -> Iterator[str]:
    """Every name that might be a module."""
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif (
            isinstance(node, ast.ImportFrom) and node.level <= module.count(".") + source.is_package
        ):
            package = module if source.is_package else module.rpartition(".")[0]
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from [base, *(f"{base}.{alias.name}" for alias in node.names)]


class UserCode:
    def __init__(self, file: Path) -> None:
        self.file, self.sources = file, {MAIN: _parsed(file)}
        listed = map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
        self.folders = [file.parent, *(f for f in listed if not f.name.endswith("-packages"))]
        self._imported: set[str] = set()
        self._follow(MAIN)
        # Comments and layout leave this as it is.
        self.hash = fingerprint({name: _meaning(s.tree) for name, s in self.sources.items()})

    @cached_property
    def identity(self) -> str:
        """Once it is loaded: with any file that it reached another way, as by changing sys.path."""
        names = sorted(name for name in self._imported if name.partition(".")[0] not in NOT_HELPERS)
        files = (str(getattr(sys.modules.get(name), "__file__", "")) for name in names)
        own = (Path(f) for f in files if f.endswith(".py") and "-packages" not in f)
        others = [UserCode(file).hash for file in own]
        return fingerprint(self.hash, others) if others else self.hash

    def _follow(self, module: str) -> None:
        for name in _imported(self.sources[module], module):
            if name.partition(".")[0] not in NOT_HELPERS and self._find(name):
                parts = name.split(".")
                for package in (".".join(parts[: end + 1]) for end in range(len(parts))):
                    if package not in self.sources:
                        empty = self.file.parent.joinpath(*package.split("."), "__init__.py")
                        self.sources[package] = _parsed(self._find(package) or empty)
                        self._follow(package)

    def _find(self, name: str) -> Path | None:
        forms = [name.split("."), [*name.split("."), "__init__"]]
        saved = (self.file.with_name(f"{self.file.stem}-{'.'.join(form)}.py") for form in forms)
        beside = (folder / f"{'/'.join(form)}.py" for folder in self.folders for form in forms)
        return next(filter(Path.is_file, [*saved, *beside]), None)

    def save(self, folder: Path) -> str:
        """Write the code as it was read, into a model's folder. Returns the main file's name."""
        stem = f"method-{self.hash}"
        for name, source in self.sources.items():
            helper = f"-{name}{'.__init__' * source.is_package}" if name else ""
            (folder / f"{stem}{helper}.py").write_bytes(source.text)
        return f"{stem}.py"

    def load(self) -> ModuleType:
        try:
            return self._module(MAIN)
        except Exception as error:
            raise UserError(self.blame(error)) from None

    def blame(self, error: Exception) -> str:
        """An error, with the last line of this code that it passed through."""
        files = {str(source.file) for source in self.sources.values()}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else self.file
        return f"{place}: {type(error).__name__}: {error}"

    def _module(self, name: str) -> ModuleType:
        full, (package, _, last) = f"{OWN}{self.hash}.{name}".rstrip("."), name.rpartition(".")
        parent = self._module(package) if package else None
        if full not in sys.modules:
            module, source = ModuleType(full), self.sources[name]
            names = {"__file__": str(source.file), "__user_code__": self}
            names["__package__"] = name if source.is_package else package
            vars(module).update(names, __builtins__=vars(builtins) | {"__import__": self._import})
            sys.modules[full] = module
            try:
                exec(compile(source.text, source.file, "exec"), vars(module))
            except BaseException:
                del sys.modules[full]
                raise
            if parent:
                setattr(parent, last, module)
        return sys.modules[full]

    def _import(
        self,
        name: str,
        names: Any = None,
        local_names: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        name = resolve_name("." * level + name, names["__package__"]) if level else name
        if name not in self.sources:
            found = builtins.__import__(name, names, local_names, fromlist or (), 0)
            self._imported.update([name, *(f"{name}.{item}" for item in fromlist or ())])
            return found
        module = self._module(name)
        for item in fromlist or ():
            if f"{name}.{item}" in self.sources:
                self._module(f"{name}.{item}")
        return module if fromlist else self._module(name.partition(".")[0])


def code_of(module: str) -> UserCode:
    """Of a module that holds a user's method, however it was imported."""
    found = sys.modules[module]
    return getattr(found, "__user_code__", None) or UserCode(Path(str(found.__file__)))
