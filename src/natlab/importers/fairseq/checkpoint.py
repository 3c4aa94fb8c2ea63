"""Reading a checkpoint, which is a pickle, without running anything that it names."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import is_zipfile

import torch
from torch import Tensor

from natlab.errors import UserError
from natlab.importers.fairseq.legacy import read_legacy


class _Inert:
    """Stands in for a class that a checkpoint names. It keeps the state and does nothing."""

    state: Any = None

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _empty(*_: Any) -> dict:
    return {}


# What fairseq stores beside tensors and plain values. None of them is imported or called.
USUAL = (
    "argparse.Namespace",
    "typing.Any",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"builtins.{name}" for name in ("dict", "list", "int", "float", "str", "bool")),
    *(f"numpy.{c}.multiarray.{f}" for c in ("core", "_core") for f in ("scalar", "_reconstruct")),
    *(f"fairseq.meters.{kind}Meter" for kind in ("Average", "Time", "Stopwatch")),
)
# Those that PyTorch's own reader takes unasked.
PLAIN = ("_codecs.encode", "builtins.set", "collections.Counter", "torch.Size", "torch.device")
SETTINGS_PACKAGES = (
    "omegaconf.",
    "fairseq.",
)  # later versions' settings name many of their classes


@dataclass(frozen=True)
class Checkpoint:
    file: Path
    weights: dict[str, Tensor]
    settings: dict[str, Any]  # the model's and the task's, under the names of fairseq's flags
    updates: int | None

    def refusal(self, reason: str) -> UserError:
        return UserError(f"{self.file} cannot be imported: {reason}.")


def _stand_in(name: str) -> Any:
    if name == "collections.defaultdict":
        return _empty
    return _Inert if name in USUAL or name.startswith(SETTINGS_PACKAGES) else None


def _unpickle(file: Path) -> Any:
    if not is_zipfile(file):
        return read_legacy(file, lambda name: _Inert if name in PLAIN else _stand_in(name))
    names = [*USUAL, *torch.serialization.get_unsafe_globals_in_checkpoint(file)]
    allowed: list[Any] = [(_stand_in(name), name) for name in names if _stand_in(name)]
    with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"):
        # Mapped, so that the optimiser's state, two thirds of the file, is never read.
        return torch.load(file, map_location="cpu", weights_only=True, mmap=True)


def _plain(value: Any) -> Any:
    """What is in a Namespace or in one of OmegaConf's nodes."""
    state = value.state if isinstance(value, _Inert) else value
    if not isinstance(state, dict):
        return state
    return _plain(state["_content"]) if "_content" in state else state.get("_val", state)


def _section(value: Any) -> dict[str, Any]:
    found = _plain(value)
    return {str(k): _plain(v) for k, v in found.items()} if isinstance(found, dict) else {}


def _settings(stored: dict[str, Any]) -> dict[str, Any]:
    if old := _section(stored.get("args")):
        return old
    config = _section(stored.get("cfg"))
    model, task = _section(config.get("model")), _section(config.get("task"))
    for side in ("encoder", "decoder"):  # Hydra's settings are nested
        model |= {f"{side}_{key}": value for key, value in _section(model.get(side)).items()}
    names = {"arch": model.get("arch") or model.get("_name")}
    names["task"] = task.get("_name") or task.get("task") or model.get("task")
    given = [item for part in (task, model, names) for item in part.items()]
    return {key: value for key, value in given if value is not None}


def read_checkpoint(file: Path) -> Checkpoint:
    file.open("rb").close()  # a missing file is not a damaged one
    try:
        stored = _unpickle(file)
    except Exception as error:  # a reader of arbitrary bytes fails in arbitrary ways
        if isinstance(error, UnpicklingError) and (named := re.search(r"GLOBAL (\S+)", str(error))):
            raise UserError(
                f"{file} cannot be imported: it asks for the Python object {named[1]}, and natlab "
                "runs no code from a checkpoint."
            ) from None
        raise UserError(f"{file} is damaged, or is not a PyTorch checkpoint.") from None
    stored = stored if isinstance(stored, dict) else {}
    weights, settings = stored.get("model"), _settings(stored)
    if not (isinstance(weights, dict) and settings.get("arch")):
        raise UserError(
            f"{file} is not a fairseq checkpoint, which holds `model` and either `cfg` or `args`. "
            "Give a file such as checkpoint_best.pt."
        )
    history = stored.get("optimizer_history")
    last = history[-1] if isinstance(history, list) and history else {}
    updates = _section(last).get("num_updates")
    return Checkpoint(
        file=file,
        weights={str(name): value for name, value in weights.items() if isinstance(value, Tensor)},
        settings=settings,
        updates=updates if isinstance(updates, int) else None,
    )
