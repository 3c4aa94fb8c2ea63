"""Starting a network from a trained one, and saying what did not carry over."""

import logging
import re
from collections.abc import Iterable

from torch import nn

from natlab.parts.options import INHERITED


def start_from(network: nn.Module, parent: nn.Module) -> None:
    """Copy the weights of the same name and size. Of position tables, copy the rows in common."""
    mine, theirs, taken = network.state_dict(), parent.state_dict(), set()
    for name in mine.keys() & theirs.keys():
        rows = min(len(mine[name]), len(theirs[name])) if name.endswith("positions.table") else 0
        part = slice(rows) if rows else ...
        if mine[name][part].shape == theirs[name][part].shape:
            mine[name][part].copy_(theirs[name][part])
            taken.add(name)
    notes = [
        f"model.{name} is {getattr(network.shape, name)}, but its weights were trained with {value}"
        for name in INHERITED
        if getattr(network.shape, name) != (value := getattr(parent.shape, name))
    ]
    if unused := _parts(theirs.keys() - taken):
        notes.append(f"these of its weights are left out: {unused}")
    if fresh := _parts(mine.keys() - taken):
        notes.append(f"it has no weights for {fresh}")
    if notes:
        logging.warning(f"The init parent does not match in full: {'; '.join(notes)}.")


def _parts(names: Iterable[str]) -> str:
    """Such as `decoder.layers.2, links`, for the many tensors in each."""
    found = (re.match(r"(?:(?:en|de)coder\.(?:layers\.)?)?\w*", name) for name in names)
    return ", ".join(sorted({match[0] for match in found if match}))
