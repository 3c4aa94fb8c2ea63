"""Growing a translation by rounds of edits, until a round changes nothing."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BLANK, FIRST_WORD, MASK, PAD
from natlab.errors import at_most
from natlab.networks.base import Network, State, memory_of, pack_keys, unpack_keys
from natlab.networks.editing import Editor, Inserter
from natlab.ops.edits import capped, edited, trimmed
from natlab.ops.shapes import within
from natlab.parts.masks import all_masks
from natlab.search.base import Search

EMPTY = 2  # the length of BOS and EOS


@dataclass(frozen=True, kw_only=True)
class EditDecode:
    iterations: int = 10  # the most rounds
    eos_penalty: float = 0.0  # nats taken from inserting nothing; more gives longer translations

    def __post_init__(self) -> None:
        if self.iterations < 1:
            raise ValueError("iterations must be at least 1")
        at_most(self, iterations=4096)


class Edits[N: Network](Search[N]):
    """The state's "tokens" are the drafts, in rows as wide as they may grow."""

    Decode = EditDecode

    def round(self, network: N, state: State, decode: EditDecode) -> Tensor:
        """The next "tokens". None of them is empty."""
        raise NotImplementedError

    def first_round(self, network: N, state: State, decode: EditDecode) -> Tensor:
        return self.round(network, state, decode)

    def start(self, network: N, source: Tensor, decode: EditDecode) -> State:
        memory = network.encode(source)
        limits = network.shape.length_limit(memory.real.sum(1))
        width = network.shape.length_limit(source.shape[1])
        state = {
            "tokens": all_masks(torch.full_like(limits, EMPTY), width),
            "limits": limits,
            "rounds": torch.zeros_like(limits),
            "done": torch.zeros_like(limits, dtype=torch.bool),
            **memory._asdict(),
            **pack_keys("source", network.decoder.read(memory)),
        }
        return _after(state, self.first_round(network, state, decode), decode)

    def step(self, network: N, state: State, decode: EditDecode, horizon: int) -> State:
        return _after(state, self.round(network, state, decode), decode)

    def from_drafts(self, state: State, drafts: Tensor) -> State:
        spare = max(state["tokens"].shape[1] - drafts.shape[1], 0)
        anew = {name: torch.zeros_like(state[name]) for name in ("rounds", "done")}
        return state | anew | {"tokens": F.pad(drafts, (0, spare), value=PAD)}

    def details(self, network: N, state: State, decode: EditDecode) -> list[dict[str, int]]:
        return [{"rounds": rounds} for rounds in state["rounds"].tolist()]


def _after(state: State, tokens: Tensor, decode: EditDecode) -> State:
    done, before = state["done"], state["tokens"]
    rounds = state["rounds"] + (~done).long()
    return state | {
        "tokens": before.where(done[:, None], tokens),
        "rounds": rounds,
        "done": done | (tokens == before).all(1) | (rounds >= decode.iterations),
    }


def _read(network: Editor | Inserter, state: State, draft: Tensor) -> Tensor:
    memory = memory_of(state)
    return network.read(draft, memory, unpack_keys("source", state))


def _penalties(lengths: Tensor, decode: EditDecode) -> Tensor:  # [batch] -> [batch, 1]
    """For inserting nothing, which an empty draft may not."""
    return torch.where(lengths > EMPTY, float(decode.eos_penalty), torch.inf)[:, None]


class DeleteAndInsert(Edits[Editor]):
    """A round is three passes: delete words, insert masks, and fill them."""

    quick_decode = {"iterations": 3}

    def first_round(self, network: Editor, state: State, decode: EditDecode) -> Tensor:
        if not network.options.length_weight:
            return self.fill(network, state, self.insert(network, state, state["tokens"], decode))
        lengths = network.length.likeliest(memory_of(state), 1)
        return self.fill(network, state, all_masks(lengths[:, 0], state["tokens"].shape[1]))

    def round(self, network: Editor, state: State, decode: EditDecode) -> Tensor:
        tokens = self.delete(network, state, state["tokens"])
        return self.fill(network, state, self.insert(network, state, tokens, decode))

    def delete(self, network: Editor, state: State, tokens: Tensor) -> Tensor:
        draft = trimmed(tokens)
        wrong = network.deletions(_read(network, state, draft)).argmax(-1) == 1
        return edited(draft, (draft != PAD) & ~(wrong & (draft >= FIRST_WORD)), 0, tokens.shape[1])

    def insert(self, network: Editor, state: State, tokens: Tensor, decode: EditDecode) -> Tensor:
        draft, lengths = trimmed(tokens), (tokens != PAD).sum(1)
        logits = network.insertions(_read(network, state, draft))
        best, counts = logits[..., 1:].max(-1)
        lacking = best > logits[..., 0] - _penalties(lengths, decode)
        counts = (counts + 1).where(lacking & within(lengths - 1, draft.shape[1]), 0)
        counts = capped(counts, state["limits"] - lengths)
        return edited(draft, draft != PAD, counts, tokens.shape[1])

    def fill(self, network: Editor, state: State, tokens: Tensor) -> Tensor:
        draft = trimmed(tokens)
        words = network.embedding.best(_read(network, state, draft), draft == MASK, False)[1]
        return edited(words.where(draft == MASK, draft), draft != PAD, 0, tokens.shape[1])


class InsertEverywhere(Edits[Inserter]):
    """A round is one pass, in which each gap may take one word."""

    def round(self, network: Inserter, state: State, decode: EditDecode) -> Tensor:
        draft, lengths = trimmed(state["tokens"]), (state["tokens"] != PAD).sum(1)
        hidden = network.gaps(_read(network, state, draft))
        gaps = within(lengths - 1, draft.shape[1])
        scores, words = network.embedding.likeliest(hidden, gaps, 1, BLANK, normalised=False)
        lacking = gaps & (scores[..., 0] > scores[..., 1] - _penalties(lengths, decode))
        taken = capped(lacking.long(), state["limits"] - lengths) > 0
        both = torch.stack([draft, words[..., 0].where(taken, PAD)], -1).flatten(1)
        return edited(both, both != PAD, 0, state["tokens"].shape[1])
