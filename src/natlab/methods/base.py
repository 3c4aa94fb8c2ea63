"""What the engine needs from a method: a network, a loss and a search."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from torch import Tensor, nn

from natlab.networks.base import Component, Network, NoOptions, State, is_layerwise
from natlab.objectives.base import Batch, Objective, Terms
from natlab.ops.shapes import precise
from natlab.parts.inheritance import start_from
from natlab.parts.options import FITTED, ModelOptions
from natlab.search.base import Candidate, Search

__all__ = [
    "Assembly",
    "Batch",
    "Blueprint",
    "Candidate",
    "Drafter",
    "Method",
    "State",
    "check_as_parent",
]


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """All that is needed to build a network."""

    method: "type[Method]"
    shape: ModelOptions
    options: Any  # the method's `Options`
    vocabulary_size: int
    parents: "Mapping[str, Blueprint]" = field(default_factory=dict)

    def build(self) -> "Method":
        return self.method(self)

    def revisions(self, kind: str) -> dict[str, int]:
        """Those raised in this method and its parents' methods, and in their components: the
        "revision" of what they learn, or the "search_revision" of what they find."""
        method = self.method
        component = method._objective if kind == "revision" else method._search
        own = {cls.__name__: vars(cls).get(kind, 1) for cls in method.__mro__}
        own |= {cls.__name__: vars(cls).get("revision", 1) for cls in type(component).__mro__}
        found = {name: number for name, number in own.items() if number != 1}
        for parent in self.parents.values():
            found |= parent.revisions(kind)
        return found


class Method(Network):
    """A subclass either names an `objective` and a `search`, or defines `loss` and `start` itself.
    It may also derive from a network, such as `Parallel`, which is named after `Method`.

    `loss`, `start` and `step` may be captured or compiled: they keep fixed shapes, read nothing
    back to the host, and take their random numbers from `self.noise`."""

    objective: ClassVar[Objective[Any]]
    search: ClassVar[Search[Any]]
    # The same, under names that a method's own `search` function cannot hide.
    _objective: ClassVar[Objective[Any]] = Objective()
    _search: ClassVar[Search[Any]] = Search()

    search_revision: ClassVar[int] = 1  # as `revision`, for a fix that leaves the weights alone
    Options: ClassVar[type[Any]] = NoOptions  # the study's `options`
    Decode: ClassVar[type[Any]] = NoOptions  # this and the next two are as in `Search`
    quick_decode: ClassVar[Mapping[str, Any]] = {}
    no_details: ClassVar[Mapping[str, Any]] = {}
    # Whether the loss reads `batch.progress`. None asks the objective, and a `loss` of the
    # method's own is taken to.
    scheduled: ClassVar[bool | None] = None
    autoregressive: ClassVar[bool] = False  # whether others' speed-ups are also set against it
    recipe: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # `model` and `training` it needs
    needs: ClassVar[Mapping[str, type[Network]]] = {}  # the parents it must have, by role
    has_candidates: ClassVar[bool] = False  # whether `candidates` may be called,
    has_likelihood: ClassVar[bool] = False  # and whether `log_probability` may

    def __init_subclass__(cls) -> None:
        own = vars(cls)
        if isinstance(own.get("objective"), Objective):
            cls._objective = cls.objective
        if isinstance(own.get("search"), Search):
            cls._search = cls.search
            for name in {"Decode", "quick_decode", "no_details"} - own.keys():
                setattr(cls, name, getattr(cls.search, name))
        cls.has_candidates = cls._offers("candidates", "search", ("start", "step", "finish"))
        cls.has_likelihood = cls._offers("log_probability", "objective", ("loss", "start", "step"))

    @classmethod
    def _offers(cls, function: str, component: str, outdated_by: tuple[str, ...]) -> bool:
        """A class that rewrites a function of its parent's does not inherit what described it."""
        flag, own = "has_candidates" if component == "search" else "has_likelihood", vars(cls)
        if flag in own or function in own:
            return bool(own.get(flag, True))
        if any(name in own for name in outdated_by):
            return False
        if isinstance(own.get(component), Component):
            plain = all(getattr(cls, name) is getattr(Method, name) for name in outdated_by)
            return plain and getattr(own[component], flag)
        return bool(getattr(cls, flag))

    @classmethod
    def accepts(cls, role: str, parent: "type[Method]") -> bool:
        return issubclass(parent, cls.needs[role])

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        """Raise ValueError for settings that do not go together. It runs before any job."""
        for role, parent in blueprint.parents.items():
            if issubclass(parent.method, Assembly):
                raise ValueError(f"the {role} parent has no weights of its own. Name a trained one")
            for name in ("dim", "ffn", "heads", "norm") if role == "init" else ("dim",):
                theirs = getattr(parent.shape, name)
                if getattr(blueprint.shape, name) != theirs:
                    raise ValueError(f"model.{name} must be {theirs}, as in the {role} parent")

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        super().__init__(blueprint.shape, blueprint.options, blueprint.vocabulary_size)

    @property
    def follows_schedule(self) -> bool:
        """The nearest class that sets `scheduled`, or that has a `loss` of its own, decides."""
        for own in (vars(cls) for cls in type(self).__mro__ if cls is not Method):
            if own.get("scheduled") is not None:
                return bool(own["scheduled"])
            if "loss" in own:
                return True
        return self._objective.scheduled(self)

    @property
    def loss_is_capturable(self) -> bool:
        return self.capturable and self._objective.capturable

    @property
    def search_is_capturable(self) -> bool:
        return self.capturable and self._search.capturable

    @property
    def edits_drafts(self) -> bool:
        return type(self._search).from_drafts is not Search.from_drafts

    def inherit(self, parents: Mapping[str, "Method"]) -> None:
        """Take weights from trained parents. Any method may start from an `init` parent."""
        if "init" in parents:
            start_from(self, parents["init"])

    def loss(self, batch: Batch) -> Terms:
        return self._objective(self, batch)

    def start(self, source: Tensor, decode: Any) -> State:
        return self._search.start(self, source, decode)

    def step(self, state: State, decode: Any, horizon: int) -> State:
        return self._search.step(self, state, decode, horizon)

    def from_drafts(self, state: State, drafts: Tensor) -> State:
        return self._search.from_drafts(state, drafts)

    def finish(self, state: State, decode: Any) -> list[list[int]]:
        return self._search.finish(self, state, decode)

    def details(self, state: State, decode: Any) -> list[dict[str, Any]] | None:
        return self._search.details(self, state, decode)

    def draft_of(self, state: State, decode: Any) -> list[list[int]]:
        if type(self).finish is not Method.finish:  # only it knows where the words are
            return self.finish(state, decode)
        return self._search.draft(self, state, decode)

    def start_candidates(self, source: Tensor, decode: Any) -> State:
        if type(self).start is not Method.start:
            return self.start(source, decode)
        return self._search.start_candidates(self, source, decode)

    def candidates(self, state: State, decode: Any, count: int) -> list[list[Candidate]]:
        return self._search.candidates(self, state, decode, count)

    def log_probability(self, source: Tensor, target: Tensor) -> Tensor:
        return self._objective.log_probability(self, source, target)


class Drafter(Method):
    """A method whose one pass gives a lattice that can be read on from any prefix. All three
    functions may be captured. The lattice's tensors lie in the state of whoever uses it."""

    def lattice(self, source: Tensor, length: int) -> State:
        """For drafts of `length` tokens, at the empty prefix."""
        raise NotImplementedError

    def advance(self, state: State, last: Tensor, new: Tensor, counts: Tensor) -> State:
        """What changes when the first `counts` [batch] of `new` [batch, time] follow `last`."""
        raise NotImplementedError

    def propose(self, state: State, last: Tensor, length: int) -> Tensor:
        """[batch, length] the words that may follow the prefix, then PAD."""
        raise NotImplementedError

    def emitted(self, state: State, tokens: Tensor) -> Tensor:
        """[batch, time] -> [batch, time, position] their log-probabilities, from the lattice's
        "hidden" states and the "normaliser" of each."""
        logits = precise(self.embedding.weight[tokens]) @ precise(state["hidden"]).mT
        return logits - state["normaliser"][:, None]

    def normaliser(self, hidden: Tensor, tokens: Tensor, scores: Tensor) -> Tensor:
        """[batch, position], from one token's log-probability at each, so that no second pass over
        the vocabulary is needed."""
        return (precise(self.embedding.weight[tokens]) * hidden).sum(-1) - scores


class Assembly(Method):
    """A method with no training of its own: a search over its trained `parents`."""

    @classmethod
    def blueprint_of(cls, options: Any, parents: Mapping[str, Blueprint]) -> Blueprint:
        narrowest = min(parents.values(), key=lambda parent: parent.shape.max_length)
        return replace(narrowest, method=cls, options=options, parents=parents)

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        """The parents need share nothing but their vocabulary."""

    def __init__(self, blueprint: Blueprint) -> None:
        nn.Module.__init__(self)
        self.blueprint, self.shape, self.options = blueprint, blueprint.shape, blueprint.options
        for role, parent in blueprint.parents.items():
            self.add_module(role, parent.build())

    def inherit(self, parents: Mapping[str, Method]) -> None:
        for role, parent in parents.items():
            self.get_submodule(role).load_state_dict(parent.state_dict())


def check_as_parent(
    blueprint: Blueprint, options: tuple[str, ...] = (), role: str = "init"
) -> None:
    """For a method that tunes a parent, and so needs its shape and these options."""
    parent = blueprint.parents[role]
    if is_layerwise(blueprint.options) != (dslp := is_layerwise(parent.options)):
        raise ValueError(f"options.dslp must be {dslp}, as in the parent that it tunes")
    shape = [name for name in vars(parent.shape) if name not in ("dropout", "init", *FITTED)]
    for key, names, mine, theirs in [
        ("model", shape, blueprint.shape, parent.shape),
        ("options", options, blueprint.options, parent.options),
    ]:
        for name in names:
            if getattr(mine, name) != (value := getattr(theirs, name)):
                raise ValueError(f"{key}.{name} must be {value}, as in the parent that it tunes")
