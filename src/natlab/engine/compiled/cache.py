"""Exported graphs, kept in the user's cache folder under all that shaped them."""

import sys
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx
from filelock import FileLock
from google.protobuf.message import DecodeError
from platformdirs import user_cache_path

from natlab.engine.compiled.graphs import Graphs, NotExportable
from natlab.engine.search import Search
from natlab.files import digest, fingerprint, read_json, replacing, write_json
from natlab.methods.base import Blueprint

CODE = ("engine/search.py", "engine/compiled", "methods", "ops", "parts", "search")


@cache
def _code() -> list[str]:
    root = Path(__file__).parents[2]
    return [digest(*(root / name for name in CODE)), *map(version, ("torch", "onnxscript"))]


def _design(blueprint: Blueprint) -> list[Any]:
    parents = {role: _design(parent) for role, parent in blueprint.parents.items()}
    settings = blueprint.shape, blueprint.options, blueprint.vocabulary_size
    return [blueprint.method.__qualname__, repr(settings), parents]


def _folder(search: Search) -> Path:
    own = sorted(digest(Path(str(sys.modules[name].__file__))) for name in search.own_modules())
    sizes = [ids.shape for ids in search.lexicon or ()]
    name = fingerprint(_code(), own, _design(search.model.blueprint), repr(search.decode), sizes)
    return user_cache_path("natlab") / "compiled" / name


def is_cached(search: Search) -> bool:
    return _folder(search).exists()


def graphs_of(search: Search) -> Graphs:
    """Export unless it has been done. A refusal is kept too, as finding it takes as long."""
    folder = _folder(search)
    with ExitStack() as stack:
        with suppress(OSError):  # a read-only cache costs only time
            stack.enter_context(FileLock(folder.with_suffix(".lock")))
        with suppress(OSError, ValueError, DecodeError):
            return _read(folder)
        from natlab.engine.compiled.export import export_search  # slow to import

        try:
            graphs = export_search(search)
        except NotExportable as refusal:
            _write(folder, {"refusal": str(refusal)}, [])
            raise
        models = [model.SerializeToString() for model in graphs.models]
        _write(folder, {"widest": graphs.widest}, models)
        return graphs


def _read(folder: Path) -> Graphs:
    facts, files = read_json(folder / "facts.json"), sorted(folder.glob("*.onnx"))
    if facts["digest"] != digest(*files):
        raise ValueError("damaged")
    if "refusal" in facts:
        raise NotExportable(facts["refusal"])
    return Graphs(list(map(onnx.load, files)), tuple(facts["widest"]))


def _write(folder: Path, facts: dict[str, Any], models: list[bytes]) -> None:
    with suppress(OSError), replacing(folder) as partial:
        partial.mkdir()
        for number, model in enumerate(models):
            (partial / f"{number}.onnx").write_bytes(model)
        write_json(partial / "facts.json", facts | {"digest": digest(partial)})
