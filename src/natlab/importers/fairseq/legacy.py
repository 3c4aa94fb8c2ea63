"""The format in which PyTorch saved before 1.6, and so that of most published fairseq models.

PyTorch now reads it only by running whatever the file names. It holds five pickles: three of
headers, the object, and the keys of its storages. Each storage follows as a length and raw bytes.
"""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

MAGIC = 0x1950A86A20F9469CFC6C
DTYPES = {
    "torch.DoubleStorage": torch.float64,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
}

type StandIn = Callable[[str], Any]  # for a name such as "argparse.Namespace"; None refuses it


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], stand_in: StandIn, room: int) -> None:
        super().__init__(file, encoding="utf-8")
        self.stand_in, self.room = stand_in, room  # the bytes that storages may still take
        self.storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module.replace('__builtin__', 'builtins')}.{name}"
        known = DTYPES | {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda storage, offset, size, stride, *_: (
                torch.as_strided(storage, size, stride, offset)
            ),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        }
        if (found := known.get(full) or self.stand_in(full)) is None:
            raise pickle.UnpicklingError(f"GLOBAL {full}")
        return found

    def persistent_load(self, identity: Any) -> Tensor:
        _, dtype, key, _, count, view = identity
        if key not in self.storages:
            self.room -= count * dtype.itemsize
            if self.room < 0 or view is not None:
                raise ValueError("the file cannot hold this storage")
            self.storages[key] = torch.empty(count, dtype=dtype)
        return self.storages[key]


def read_legacy(path: Path, stand_in: StandIn) -> Any:
    with path.open("rb") as file:

        def reader() -> _Reader:
            return _Reader(file, stand_in, path.stat().st_size)

        if reader().load() != MAGIC:
            raise ValueError("not a checkpoint")
        reader().load(), reader().load()  # the format's version, and the machine's sizes
        stored = (main := reader()).load()
        for key in reader().load():
            storage = main.storages.pop(key)
            count = int.from_bytes(file.read(8), "little")
            filled = file.readinto(storage.view(torch.uint8).numpy().data)
            if (count, filled) != (len(storage), storage.nbytes):
                raise ValueError("a storage is cut short")
        if main.storages:
            raise ValueError("a storage is missing")
        return stored
