"""Whether a method keeps the rules of capturing and compiling, found out without a GPU."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from natlab.engine.bound import BoundSearch
from natlab.engine.compiled.graphs import NotExportable
from natlab.engine.compiled.tracing import cause_of
from natlab.methods.base import Assembly, Batch, Method
from natlab.ops.shapes import fixed_shapes

ROWS = 3  # of the batch, which are enough
DECLARED = "`capturable` is False, so it runs in plain PyTorch"


@dataclass(frozen=True)
class Verdict:
    """It is true if nothing stands in the way."""

    obstacles: dict[str, str | None]  # for each thing that was tried

    def __bool__(self) -> bool:
        return not any(self.obstacles.values())

    def __repr__(self) -> str:
        rows = self.obstacles.items()
        return "\n".join(f"{what}: {f'no. {why}' if why else 'yes'}" for what, why in rows)


class _Broken(Exception):
    """A rule that PyTorch itself would let pass."""


class _Rules(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        before = torch.get_rng_state()
        result = func(*args, **kwargs or {})
        if not torch.equal(before, torch.get_rng_state()):
            raise _Broken("it draws from PyTorch's generator. Use `self.noise`")
        made = func in (torch.tensor, torch.as_tensor, Tensor.new_tensor)
        if made and result.is_meta and not any(isinstance(given, Tensor) for given in args[-1:]):
            raise _Broken("it copies values from the host. Use `torch.full`, or a buffer")
        return result


def _learn(model: Method, batch: Batch, decode: Any) -> None:
    terms = model.train().loss(batch)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    torch.autograd.grad(terms.get("minimised", terms["loss"]), weights, allow_unused=True)


@torch.no_grad()
def _search(model: Method, batch: Batch, decode: Any) -> None:
    state = model.eval().start(batch.source, decode)
    before = {name: (tensor.shape, tensor.dtype) for name, tensor in state.items()}
    after = model.step(state, decode, 1) if "done" in state else {}
    for name, tensor in after.items():
        if before.get(name) != (tensor.shape, tensor.dtype):
            raise _Broken(f"`step` adds the state's '{name}', or changes its shape or type")


def _captured(
    run: Callable[[Method, Batch, Any], None], search: BoundSearch, batch: Batch
) -> str | None:
    """It runs for real first, where an ordinary mistake raises its own error. Then it runs on the
    meta device, whose tensors have shapes and no values, so that any read raises."""
    for device in ("cpu", "meta"):
        model = deepcopy(search.model).to(device)
        given = Batch(*(part.to(device) for part in batch))
        try:
            with _Rules():
                run(model, given, search.decode)
        except _Broken as error:
            return cause_of(error, search)
        except Exception as error:
            if device == "cpu":
                raise
            return cause_of(
                error, search, "it reads a value, indexes by a mask or makes a tensor on the CPU"
            )
    return None


def _compiled(search: BoundSearch) -> str | None:
    """Not through the cache, whose refusal may name a line that has since moved."""
    from natlab.engine.compiled.export import export_search  # slow to import

    try:
        export_search(search)
    except NotExportable as refusal:
        return str(refusal)
    return None


def check(model: Method, batch: Batch, decode: Any, compiling: bool = True) -> Verdict:
    """It works on copies, so the model stays as it is."""
    batch = Batch(*(part[:ROWS] if part.dim() else part for part in batch))
    search = BoundSearch(deepcopy(model).to("cpu", torch.float32).eval(), decode)
    loss, searches = model.loss_is_capturable, model.search_is_capturable
    found: dict[str, str | None] = {}
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        with fixed_shapes():
            if not isinstance(model, Assembly):
                found["loss captured"] = _captured(_learn, search, batch) if loss else DECLARED
            found["search captured"] = _captured(_search, search, batch) if searches else DECLARED
        if compiling:
            found["search compiled"] = _compiled(search) if searches else DECLARED
    return Verdict(found)
