import ast
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import natlab

PACKAGE = Path(natlab.__file__).parent
CORE = ["engine", "methods", "objectives", "search", "networks", "parts", "ops"]
CORE += ["data", "user_code", "files", "errors"]
ORDER = [
    "cli",
    "commands",
    "authoring",
    "doctor",
    "load",
    "api",
    "exporters",
    "importers",
    "origin",
    "dataframes",
    "driver",
    "jobs",
    "config",
    "stages",
    "publish",
    "evaluation",
    "translators",
    "pretrained",
    "tables",
    "settings",
    "spelling",
    "last_run",
    "ledger",
    "layout",
    "provenance",
    *CORE,
]
FILES = [path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"]


def layer(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_no_modules_import_each_other_in_a_circle():
    names = {".".join(p.relative_to(PACKAGE.parent).with_suffix("").parts): p for p in FILES}
    graph = {}
    for name, path in names.items():
        used = list(imports(ast.walk(ast.parse(path.read_text()))))
        graph[name] = {".".join(parts[:end]) for parts in used for end in (None, -1)} & set(names)
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_imports_run_down_the_layers(path):
    tree = ast.parse(path.read_text())
    used = {parts[1] for parts in imports(ast.walk(tree)) if parts[0] == "natlab"}
    assert used <= set(ORDER[ORDER.index(layer(path)) :])
    if layer(path) == "evaluation":
        assert used.isdisjoint(CORE[:7])
    if layer(path) in CORE and path.parent.name != "downloads":
        allowed = {"natlab", "torch", "numpy", "safetensors", "subword_nmt", "sacremoses", "regex"}
        allowed |= {"triton"} if path.stem.endswith("_kernels") else set()
        if path.parent.name == "compiled" and path.stem != "graphs":  # a GPU never imports these
            allowed |= {"onnx", "onnxruntime", "onnxscript", "google", "filelock", "platformdirs"}
        assert {parts[0] for parts in imports(tree.body)} <= allowed | sys.stdlib_module_names
