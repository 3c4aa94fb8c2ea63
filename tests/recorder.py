"""CUDA graph semantics on a CPU: record operations once, then replay them on the same memory.

As on a GPU, Python does not run again, so a value read on the host or a tensor swapped for another
gives a wrong result or an error.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from natlab.engine.recording import Graphs

HOST_READS = {"_local_scalar_dense", "nonzero", "masked_select", "equal"}


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.undo = [], []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert function.overloadpacket.__name__ not in HOST_READS, f"{function} under capture"
        assert torch.Tag.nondeterministic_seeded not in function.tags or "attention" in str(
            function
        )
        given = dict(zip((a.name for a in function._schema.arguments), args, strict=False)) | kwargs
        reshapes = torch.Tag.inplace_view in function.tags
        for argument in function._schema.arguments:
            if argument.alias_info and argument.alias_info.is_write and not reshapes:
                self.undo += [(t.data, t.clone()) for t in tree_leaves(given[argument.name])]
        inputs = tree_map_only(torch.Tensor, lambda t: t.data, (args, kwargs))
        result = function(*args, **kwargs)
        if not (function.is_view or reshapes):
            self.calls.append(
                (function, *inputs, tree_map_only(torch.Tensor, lambda t: t.data, result))
            )
        return result


class RecordedGraphs(Graphs):
    def __init__(self, patience=1):
        super().__init__()
        self.patience = patience

    def warm(self, run):
        return run()

    def record(self, run):
        try:
            with _Tape() as tape:
                run()
        finally:
            for tensor, before in reversed(tape.undo):  # capturing computes nothing
                if tensor.shape == before.shape:
                    tensor.copy_(before)

        @torch.no_grad()
        def replay():
            for function, args, kwargs, kept in tape.calls:
                fresh = function(*args, **kwargs)
                for old, new in zip(tree_leaves(kept), tree_leaves(fresh), strict=True):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)

        return replay
