"""The environment of a bare GPU node, for a process and all that it starts."""

import os
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src"
# torch, NumPy and safetensors, with what torch itself requires.
THERE = "torch torchgen functorch triton numpy safetensors filelock fsspec jinja2 markupsafe mpmath"
THERE += " networkx setuptools sympy typing_extensions"
SITE = """import sys, sysconfig
from importlib import metadata
from importlib.machinery import PathFinder

INSTALLED, THERE = sysconfig.get_path("purelib"), {there!r}.split()

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if path is None and name not in THERE:
            path = [folder for folder in sys.path if folder != INSTALLED]
        return super().find_spec(name, path, target)

    @staticmethod
    def find_distributions(context=metadata.DistributionFinder.Context()):
        for found in PathFinder.find_distributions(context):
            if found.name.lower() in THERE or str(found.locate_file("")) != INSTALLED:
                yield found

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""


def bare_node(folder, also=""):
    """Every other installed package is hidden, and natlab is a checkout that is not installed."""
    (site := folder / "site").mkdir(exist_ok=True)
    (site / "sitecustomize.py").write_text(SITE.format(there=f"{THERE} {also}"))
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(SOURCE)])}
