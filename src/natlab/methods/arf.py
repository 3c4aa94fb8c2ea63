"""ARF-NAT: a frozen shallow AT writes k tokens, and its states join the input of a NAT decoder.

Lengths here leave BOS out: position t predicts the target's t-th word, and the last one EOS.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from natlab.data.vocabulary import PAD
from natlab.errors import at_most, between, not_negative
from natlab.methods.at import At
from natlab.methods.base import Batch, Blueprint, Method, State
from natlab.ops import shapes
from natlab.ops.shapes import longest, precise, within
from natlab.parts.copy import SoftCopy
from natlab.parts.length import LengthPredictor, length_limit
from natlab.parts.transformer import Decoder, Memory, causal
from natlab.search.base import without_repeats
from natlab.search.stepwise import begin, extend


@dataclass(frozen=True, kw_only=True)
class ArfOptions:
    k: int = 20  # tokens that the AT writes; 0 is the plain SoftCopy decoder
    fusion: Literal["merge", "weight", "atten"] = "weight"
    weight: float = 0.4  # the AT's share in Weight fusion
    inputs: Literal["hidden", "embeddings"] = "hidden"  # of both the source and the prefix
    positional_attention: bool = True
    leak_free: bool = False  # prefix positions see no later ones, which hold their answers
    hidden_weight: float = 0.0  # of the squared distance to the AT's states
    length_weight: float = 0.1

    def __post_init__(self) -> None:
        not_negative(self, "k", "hidden_weight", "length_weight")
        between(self, weight=(0, 1))
        at_most(self, k=4096)


@dataclass(frozen=True, kw_only=True)
class ArfDecode:
    bypass: bool = False  # where the AT ends the sentence within k tokens, return its text
    merge_repeats: bool = True


class Prefix(NamedTuple):
    """The AT's work, over one step or more. Only the first k count."""

    read: Tensor  # [batch, steps] the token that each step read, from BOS on
    states: Tensor  # [batch, steps, dim] each predicts the next token
    attended: Tensor  # [batch, steps] the source position that each step looked at most


class Arf(Method):
    Options = ArfOptions
    Decode = ArfDecode
    scheduled = False
    needs = {"prefix": At}
    recipe = {"model": {"init": "normal"}}

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        super().check(blueprint)
        if blueprint.shape.max_length > (theirs := blueprint.parents["prefix"].shape.max_length):
            raise ValueError(f"model.max_length cannot exceed the prefix parent's, {theirs}")
        prefix = blueprint.parents["prefix"].shape
        if blueprint.shape.embeddings != prefix.embeddings or not prefix.source_bos:
            raise ValueError("the prefix parent needs model.source_bos, and the same embeddings")

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        del self.encoder  # the AT's serves both, and is frozen with it
        self.at = cast(At, blueprint.parents["prefix"].build().requires_grad_(False).eval())
        self.length = LengthPredictor(self.shape)
        self.copy = SoftCopy()
        self.norm = nn.LayerNorm(self.shape.dim)

    def build_decoder(self) -> Decoder:
        length = length_limit(self.shape.max_length)
        return Decoder(self.shape, self.noise, length, self.options.positional_attention)

    def inherit(self, parents: Mapping[str, Method]) -> None:
        self.embedding.load_state_dict(parents["prefix"].embedding.state_dict())
        super().inherit(parents)
        self.at.load_state_dict(parents["prefix"].state_dict())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.at.eval()
        return self

    def encode(self, source: Tensor) -> Memory:
        return self.at.encode(source)

    def forced_prefix(self, memory: Memory, read: Tensor) -> Prefix:
        alignments: list[Tensor] = []
        states = self.at.forced(memory, read, alignments)
        return Prefix(read, states, alignments[-1].argmax(-1))

    def free_prefix(self, memory: Memory) -> tuple[Prefix, State]:
        """The AT's greedy prefix, and its search after k steps."""
        state, steps = begin(self.at, memory, beam=1), []
        for step in range(max(self.options.k, 1)):
            alignments: list[Tensor] = []
            hidden = self.at.next_states(state, step + 1, alignments)
            steps.append((state["last"], hidden, alignments[-1].argmax(-1)))
            state = extend(self.at, state, hidden, length_penalty=0.0)
            # A short source has reached its limit before step k, and its cache is full.
            state["step"] = state["step"].clamp_max(state["tokens"].shape[1] - 1)
            if shapes.is_dynamic(hidden) and state["done"].all():
                break
        return Prefix(*(torch.cat(parts, 1) for parts in zip(*steps, strict=True))), state

    def fuse(
        self, source: Tensor, memory: Memory, prefix: Prefix, lengths: Tensor, width: int
    ) -> Tensor:  # [batch, width, dim]
        options, written = self.options, lengths.clamp_max(self.options.k)
        if options.inputs == "hidden":
            copied, auxiliary = memory.states, prefix.states
        else:
            copied, auxiliary = self.embedding.source(source), self.embedding(prefix.read)
        auxiliary = F.pad(auxiliary, (0, 0, 0, width - auxiliary.shape[1]))
        if options.fusion == "atten":
            # What the AT has not yet looked at fills the rest; the source's EOS always remains.
            place = torch.arange(source.shape[1], device=source.device)
            counts = within(written, prefix.attended.shape[1])[..., None]
            seen = ((prefix.attended[..., None] == place) & counts).any(1)
            left = memory.real & ~(seen & within(memory.real.sum(1) - 1, len(place)))
            rest = self.copy(copied, left, (lengths - written)[:, None], width)[:, 0]
            shifted = (torch.arange(width, device=source.device) - written[:, None]).clamp_min(0)
            copied = rest.gather(1, shifted[..., None].expand_as(rest))
        else:
            copied = self.copy(copied, memory.real, lengths[:, None], width)[:, 0]
        if options.fusion == "weight":
            auxiliary = copied.lerp(auxiliary, options.weight)
        return self.norm(auxiliary.where(within(written, width)[..., None], copied))

    def states(
        self, source: Tensor, memory: Memory, prefix: Prefix, lengths: Tensor, width: int
    ) -> Tensor:  # [batch, width, dim]
        visible = within(lengths, width)[:, None]
        if self.options.leak_free:
            later = torch.arange(width, device=source.device)[:, None] >= self.options.k
            visible = visible & (causal(width, source.device) | later)
        return self.decoder(self.fuse(source, memory, prefix, lengths, width), visible, memory)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        options, memory, target = self.options, self.encode(batch.source), batch.target[:, 1:]
        real, width = target != PAD, target.shape[1]
        steps = width if options.hidden_weight else min(max(options.k, 1), width)
        prefix = self.forced_prefix(memory, batch.target[:, :steps])
        hidden = self.states(batch.source, memory, prefix, batch.lengths - 1, width)
        losses = self.embedding.cross_entropy(hidden, target, real, batch.smoothing)
        early = torch.arange(width, device=target.device) < options.k
        terms = {
            "prefix_loss": batch.token_mean(losses, real & early),
            "suffix_loss": batch.token_mean(losses, real & ~early),
            "length_loss": batch.sentence_mean(self.length.loss(memory, batch.lengths)),
        }
        total = batch.token_mean(losses, real) + options.length_weight * terms["length_loss"]
        if options.hidden_weight:
            distance = precise(hidden - prefix.states).square().mean(-1)
            terms["hidden_loss"] = batch.token_mean(distance, real)
            total = total + options.hidden_weight * terms["hidden_loss"]
        return {"loss": total, **terms}

    def start(self, source: Tensor, decode: ArfDecode) -> State:
        memory = self.encode(source)
        prefix, search = self.free_prefix(memory)
        ended, written = search["done"], search["tokens"]
        limits = self.at.shape.length_limit(memory.real.sum(1))
        predicted = self.length.likeliest(memory, 1)[:, 0].minimum(limits)
        predicted = (predicted - 1).clamp_min(self.options.k + 1)
        lengths = ((written != PAD).sum(1) + 1).where(ended, predicted)
        width = longest(lengths, written.shape[1])
        words = within(lengths - 1, width)
        hidden = self.states(source, memory, prefix, lengths, width)
        tokens = self.embedding.best(hidden, words, normalised=False)[1].where(words, PAD)
        if decode.bypass:
            tokens = written[:, :width].where(ended[:, None], tokens)
        return {"tokens": tokens, "ended": ended}

    def finish(self, state: State, decode: ArfDecode) -> list[list[int]]:
        rows = zip(super().finish(state, decode), state["ended"].tolist(), strict=True)
        return [
            without_repeats(row) if decode.merge_repeats and not (decode.bypass and ended) else row
            for row, ended in rows
        ]

    def details(self, state: State, decode: ArfDecode) -> list[dict[str, Any]]:
        return [{"prefix_finished": 100.0 * ended} for ended in state["ended"].tolist()]
