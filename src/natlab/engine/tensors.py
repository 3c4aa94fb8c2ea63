"""Files of tensors, with a checksum that tells a damaged one from a whole one."""

import zlib
from pathlib import Path

import torch
from torch import Tensor

from natlab.errors import UserError
from natlab.files import replacing

BLOCK = 4096  # bytes


class Damaged(UserError):
    """The message names the file and the fault. Whoever catches it adds the remedy."""


def checksum(tensors: dict[str, Tensor], facts: str = "") -> str:
    total = zlib.crc32(facts.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].cpu().flatten().view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def save_tensors(
    path: Path, tensors: dict[str, Tensor], facts: str = "", bare: bool = False
) -> None:
    """A `bare` file holds the tensors alone, and the caller keeps their checksum."""
    from safetensors.torch import save  # here, so that benchmarks need torch alone

    tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
    notes = None if bare else {"natlab": facts, "checksum": checksum(tensors, facts)}
    with replacing(path) as partial:
        # Written by Python, so that a full disk is an OSError as everywhere else.
        partial.write_bytes(save(tensors, notes))


def load_tensors(
    path: Path, expected: str | None = None, whole: bool = True
) -> tuple[dict[str, Tensor], str]:
    """The tensors and the facts. `expected` is the checksum of a bare file. Unless `whole`, the
    tensors are neither read nor checked."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in (file.keys() if whole else [])}
    except SafetensorError as error:
        raise Damaged(f"{path} is damaged: {error}.") from None
    except FileNotFoundError:
        raise Damaged(f"{path} is missing.") from None
    facts, expected = notes.get("natlab", ""), notes.get("checksum", expected)
    if whole and expected and checksum(tensors, facts) != expected:
        raise Damaged(f"{path} is damaged: it does not match its checksum.")
    if whole and not expected and _ends_in_zeros(path):
        raise Damaged(f"{path} is damaged: it ends in zeros.")
    return tensors, facts


def _ends_in_zeros(path: Path) -> bool:
    """As a copy that was cut short does. Without a checksum, no other damage can be told."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - BLOCK, 0))
        return not any(file.read())
