"""Training at full size on a simulated card: the meta device, with a limit on live tensors.

It is an estimate. It knows nothing of fragmentation, or of what a kernel takes for itself.
"""

import weakref

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.counter import counting
from natlab.data.vocabulary import FIRST_WORD
from natlab.engine.device import Runtime
from natlab.engine.gradient import Gradients
from natlab.engine.optimiser import Optimiser
from natlab.engine.options import TrainingOptions
from natlab.engine.recording import Graphs
from natlab.engine.team import Team
from natlab.methods.base import Blueprint
from natlab.methods.dat import Dat
from natlab.ops import kernels
from natlab.parts.options import ModelOptions

META, GIB = torch.device("meta"), 1 << 30


class Card(TorchDispatchMode):
    def __init__(self, limit):
        super().__init__()
        self.limit, self.sizes = limit, {}
        self.live = self.peak = self.most = 0
        self.pool = 0  # what the graphs hold for themselves

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.is_meta:
                self._take(tensor.untyped_storage())
        return result

    def _take(self, storage):
        if id(storage) not in self.sizes:
            if self.live + self.pool + storage.nbytes() > self.limit:
                raise torch.OutOfMemoryError
            self.sizes[id(storage)] = storage.nbytes()
            weakref.finalize(storage, self._release, id(storage))
            self.live += storage.nbytes()
            self.peak, self.most = max(self.peak, self.live), max(self.most, self.live + self.pool)

    def _release(self, key):
        self.live -= self.sizes.pop(key)


class Pooled(Graphs):
    """The pool grows to the largest capture's needs, and eager work cannot use it."""

    def __init__(self, card):
        super().__init__()
        self.card, self.patience = card, 1

    def warm(self, run):
        return run()

    def record(self, run):
        card = self.card
        pool, card.pool, card.peak = card.pool, 0, card.live
        try:
            run()
        finally:
            card.pool = max(pool, card.peak - card.live)
        return lambda: None

    def free(self):
        super().free()
        self.card.pool = 0


@pytest.mark.parametrize(
    "gib, route", [(10, "PyTorch (not captured: out of GPU memory)"), (14, "CUDA graphs")]
)
@pytest.mark.slow
def test_base_dat_trains_on_whole_batches(gib, route, monkeypatch):
    """Cards of 12 and 16 GB, less what CUDA takes for itself."""
    pytest.importorskip("triton")
    monkeypatch.setattr("natlab.engine.capture.agree", lambda *_: True)  # there are no values
    monkeypatch.setattr(kernels, "verdicts", kernels.Verdicts())
    card, shape = Card(gib * GIB), ModelOptions(**Dat.recipe["model"])
    plan = Blueprint(method=Dat, shape=shape, options=Dat.Options(), vocabulary_size=32768)
    with counting(), card:
        with META:
            model = plan.build().train()
        optimiser = Optimiser(model, TrainingOptions(batch_tokens=4096), torch.bfloat16)
        gradients = Gradients(optimiser, 0, Runtime(META, Pooled(card)), Team())
        for update, width in enumerate([32, 32, 64], 1):
            ids = np.full((4096 // width, width), FIRST_WORD)
            gradients([(ids, ids)], update)
    print(f"At most {card.most / GIB:.1f} GiB in all, and {card.peak / GIB:.1f} without graphs.")
    assert gradients.too_large == np.inf and gradients.runtime.route() == route
