"""Which code made a result."""

import shutil
import subprocess
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

PACKAGES = ("natlab", "torch", "sacrebleu", "sacremoses", "subword-nmt")


def _commit(folder: Path) -> str | None:
    command = [
        "git",
        "-C",
        str(folder),
        "describe",
        "--always",
        "--abbrev=40",
        "--dirty",
        "--exclude=*",
    ]
    reply = subprocess.run(command, capture_output=True, text=True, check=False)
    return reply.stdout.strip() or None


def provenance() -> dict[str, Any]:
    """Versions, and the commit of natlab's checkout or else of the working folder's."""
    commit = (_commit(Path(__file__).parent) or _commit(Path())) if shutil.which("git") else None
    installed = (name for name in PACKAGES if any(distributions(name=name)))
    return {"git_commit": commit, "versions": {name: version(name) for name in installed}}
