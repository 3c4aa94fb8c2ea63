"""A method's search with its options fixed: what is run, captured or compiled."""

import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import getmodule
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.data.lexicon import Lexicon
from natlab.methods.base import Method, State
from natlab.ops.shortlist import Shortlist, own_ids
from natlab.parts.embedding import Embedding
from natlab.user_code import OWN

INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class BoundSearch(nn.Module):
    always: Tensor
    suggested: Tensor

    def __init__(self, model: Method, decode: Any, lexicon: Lexicon | None = None) -> None:
        super().__init__()
        self.model, self.decode, self.lexicon = model, decode, lexicon
        self.size = sum(weight.numel() for weight in model.parameters())
        for name in Lexicon._fields if lexicon else ():
            ids = torch.tensor(getattr(lexicon, name), device=next(model.parameters()).device)
            self.register_buffer(name, ids.long())

    def start(self, source: Tensor) -> State:
        lists: State = {}
        if self.lexicon:
            ids = lists["shortlist"] = own_ids(source, self.suggested)
            for name, embedding in self._embeddings().items():
                lists[name] = F.embedding(ids, embedding.weight).mT.contiguous()
        with self._within(lists):
            state = self.begin(source)
        return state | lists if "done" in state else state

    def begin(self, source: Tensor) -> State:
        return self.model.start(source, self.decode)

    def step(self, state: State, horizon: int) -> State:
        with self._within(state):
            return state | self.model.step(state, self.decode, horizon)

    def own_modules(self) -> set[str]:
        """The Python modules that hold a user's part of the model, and those that they import from,
        unless they are installed libraries."""
        found: set[str] = set()
        searches = [part._search for part in self.modules() if isinstance(part, Method)]
        names = [k.__module__ for part in [*self.modules(), *searches] for k in type(part).__mro__]
        while names:
            module = sys.modules.get(name := names.pop())
            file = getattr(module, "__file__", None)
            if not file or name in found or name.partition(".")[0] in ("natlab", "torch", "numpy"):
                continue
            if name.startswith(OWN) or not file.startswith(INSTALLED):
                found.add(name)
                names += [used.__name__ for used in map(getmodule, vars(module).values()) if used]
        return found

    def _embeddings(self) -> dict[str, Embedding]:
        """Those that have a shortlist, by the key of their rows in the state."""
        modules = self.model.named_modules(prefix="shortlist") if self.lexicon else ()
        return {name: module for name, module in modules if isinstance(module, Embedding)}

    @contextmanager
    def _within(self, state: State) -> Iterator[None]:
        """Methods choose words through their embeddings, so none has to know of shortlists."""
        embeddings = self._embeddings()
        for name, embedding in embeddings.items():
            embedding.shortlist = Shortlist(self.always, state["shortlist"], state[name])
        try:
            yield
        finally:
            for embedding in embeddings.values():
                embedding.shortlist = None
