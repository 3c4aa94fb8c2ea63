"""Exported graphs, kept in the user's cache folder under all that shaped them."""

import sys
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
from filelock import FileLock
from google.protobuf.message import DecodeError
from platformdirs import user_cache_path

from natlab.engine.bound import BoundSearch
from natlab.engine.compiled.graphs import NotExportable, OnnxGraphs
from natlab.engine.compiled.process import export_apart, export_to
from natlab.files import copy, digest, fingerprint, read_json
from natlab.methods.base import Blueprint
from natlab.user_code import OWN

# Taken now, while the files are still those that were imported.
FOLDERS = ("engine/compiled", "methods", "networks", "objectives", "ops", "parts", "search")
CODE = digest(*(Path(__file__).parents[2] / name for name in ("engine/bound.py", *FOLDERS)))
LIBRARIES = list(map(version, ("torch", "onnx", "onnxscript", "onnxruntime")))


@cache
def _code_of(module: str) -> str:
    """A method's file has its hash in its module's name, and may since have moved."""
    return module if module.startswith(OWN) else digest(Path(str(sys.modules[module].__file__)))


def _design(blueprint: Blueprint) -> list[Any]:
    parents = {role: _design(parent) for role, parent in blueprint.parents.items()}
    settings = blueprint.shape, blueprint.options, blueprint.vocabulary_size
    return [blueprint.method.__qualname__, repr(settings), parents]


def _folder(search: BoundSearch) -> Path:
    own, sizes = (
        sorted(map(_code_of, search.own_modules())),
        [a.shape for a in search.lexicon or ()],
    )
    design = _design(search.model.blueprint), repr(search.decode), sizes
    return user_cache_path("natlab") / "compiled" / fingerprint(CODE, LIBRARIES, own, design)


def is_cached(search: BoundSearch) -> bool:
    return _folder(search).exists()


def graphs_of(search: BoundSearch, apart: bool = False) -> OnnxGraphs:
    """Export unless it has been done. A refusal is kept too, as finding it takes as long.

    `apart` exports in another process, for a caller whose own must be left alone."""
    kept = _folder(search)
    with ExitStack() as stack:
        with suppress(OSError):  # a read-only cache costs only time
            stack.enter_context(FileLock(kept.with_suffix(".lock")))
        with suppress(OSError, ValueError, DecodeError):
            return _read(kept)
        fresh = Path(stack.enter_context(TemporaryDirectory())) / "graphs"
        (export_apart if apart else export_to)(fresh, search)
        with suppress(OSError):
            copy(fresh, kept)
        return _read(fresh)


def _read(folder: Path) -> OnnxGraphs:
    facts, files = read_json(folder / "facts.json"), sorted(folder.glob("*.onnx"))
    if facts["digest"] != digest(*files):
        raise ValueError("damaged")
    if "refusal" in facts:
        raise NotExportable(facts["refusal"])
    return OnnxGraphs(list(map(onnx.load, files)), tuple(facts["widest"]))
