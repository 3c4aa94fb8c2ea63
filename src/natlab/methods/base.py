"""What the engine needs from a method: a loss and a search."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from natlab.data.vocabulary import FIRST_WORD, PAD
from natlab.ops.shapes import precise
from natlab.parts.embedding import Embedding
from natlab.parts.inheritance import start_from
from natlab.parts.length import length_limit
from natlab.parts.noise import Noise
from natlab.parts.shape import FITTED, ModelOptions
from natlab.parts.transformer import Decoder, Encoder, Keys, Memory

# A search's tensors. Each has no axes, or on its first a row or some neighbouring rows a sentence.
State = dict[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class NoOptions:
    pass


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
        """Those raised in the classes of this method and of its parents' methods."""
        own = {cls.__name__: vars(cls).get(kind, 1) for cls in self.method.__mro__}
        found = {name: number for name, number in own.items() if number != 1}
        for parent in self.parents.values():
            found |= parent.revisions(kind)
        return found


class Batch(NamedTuple):
    """One share of an update. Its two means weigh it by its part of the tokens or sentences."""

    source: Tensor  # [batch, source] BOS, words, EOS, then PAD
    target: Tensor  # [batch, time] likewise
    counted: Tensor  # [batch] False for rows that only fill a bucket
    token_share: Tensor  # scalar: this batch's part of the update's target tokens
    sentence_share: Tensor  # scalar: its part of the update's sentences
    progress: Tensor  # scalar: 0 at the first update, 1 at the last
    smoothing: Tensor  # scalar: the study's label smoothing

    @property
    def lengths(self) -> Tensor:  # [batch] of the targets, with BOS and EOS
        return (self.target != PAD).sum(1)

    def token_mean(self, values: Tensor, scored: Tensor | None = None) -> Tensor:
        """Both are [batch, time]. Without `scored`, the mean is over the targets after BOS."""
        scored = (self.target[:, 1:] != PAD if scored is None else scored) & self.counted[:, None]
        return values.where(scored, 0).sum() / scored.sum().clamp_min(1) * self.token_share

    def sentence_mean(self, values: Tensor) -> Tensor:  # [batch]
        count = self.counted.sum().clamp_min(1)
        return values.where(self.counted, 0).sum() / count * self.sentence_share


class Method(nn.Module):
    """`loss`, `start` and `step` may be captured or compiled: they keep fixed shapes, read
    nothing back to the host, and take their random numbers from `self.noise`."""

    # Raise these in a built-in method's own class, with any fix that changes what it learns or
    # what its search finds. Its systems, and those of its subclasses, are then made again.
    revision: ClassVar[int] = 1
    search_revision: ClassVar[int] = 1
    Options: ClassVar[type[Any]] = NoOptions  # the study's `options`
    Decode: ClassVar[type[Any]] = NoOptions  # the study's `decode`
    quick_decode: ClassVar[Mapping[str, Any]] = {}  # the search that validation uses
    no_details: ClassVar[Mapping[str, Any]] = {}  # the `decode` that turns off work for `details`
    autoregressive: ClassVar[bool] = False  # whether others' speed-ups are also set against it
    recipe: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # `model` and `training` it needs
    needs: ClassVar[Mapping[str, "type[Method]"]] = {}  # the parents it must have, by role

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
        super().__init__()
        self.blueprint = blueprint
        self.shape, self.options = blueprint.shape, blueprint.options
        self.noise = Noise()
        self.embedding = Embedding(blueprint.vocabulary_size, self.shape)
        self.encoder = Encoder(self.shape, self.noise)
        self.decoder = self.build_decoder()

    def build_decoder(self) -> Decoder:
        return Decoder(self.shape, self.noise, length_limit(self.shape.max_length))

    def encode(self, source: Tensor) -> Memory:  # [batch, source]
        return self.encoder(self.embedding(source), source != PAD)

    def inherit(self, parents: Mapping[str, "Method"]) -> None:
        """Take weights from trained parents. Any method may start from an `init` parent."""
        if "init" in parents:
            start_from(self, parents["init"])

    def fits(self, source: np.ndarray, target: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        """Which pairs it can learn from, given their lengths with BOS and EOS and the number of
        equal neighbours in each target; all [pairs]. The others are counted and skipped."""
        return np.ones(len(source), dtype=bool)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Scalars. "loss" is minimised; the others are logged."""
        raise NotImplementedError

    def start(self, source: Tensor, decode: Any) -> State:
        """Begin a search. With "done", [batch], in the state, `step` runs until all are done."""
        raise NotImplementedError

    def step(self, state: State, decode: Any, horizon: int) -> State:
        """Keep the state's keys and shapes. `horizon` is at least this step's number, from 1."""
        raise NotImplementedError

    def finish(self, state: State, decode: Any) -> list[list[int]]:
        """Each sentence's word ids. It runs on the host, and special ids are left out."""
        return [[token for token in row if token >= FIRST_WORD] for row in state["tokens"].tolist()]

    def details(self, state: State, decode: Any) -> list[dict[str, Any]] | None:
        """Optional facts on each sentence, saved beside it. Numbers are averaged into the scores;
        ids under the key "tokens" are spelt out."""
        return None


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


def check_as_parent(blueprint: Blueprint, options: tuple[str, ...] = ()) -> None:
    """For a method that tunes its `init` parent, and so needs its shape and these options."""
    parent = blueprint.parents["init"]
    shape = [name for name in vars(parent.shape) if name not in ("dropout", "init", *FITTED)]
    for key, names, mine, theirs in [
        ("model", shape, blueprint.shape, parent.shape),
        ("options", options, blueprint.options, parent.options),
    ]:
        for name in names:
            if getattr(mine, name) != (value := getattr(theirs, name)):
                raise ValueError(f"{key}.{name} must be {value}, as in the parent that it tunes")


def without_repeats(tokens: list[int]) -> list[int]:
    return [token for token, _ in groupby(tokens)]


def pack_keys(name: str, keys: Keys) -> State:
    return {f"{name}.{i}.{j}": part for i, pair in enumerate(keys) for j, part in enumerate(pair)}


def unpack_keys(name: str, state: State) -> Keys:
    parts = [tensor for key, tensor in state.items() if key.startswith(f"{name}.")]
    return list(zip(parts[::2], parts[1::2], strict=True))
