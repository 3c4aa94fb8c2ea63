"""The directed acyclic Transformer (Huang et al., 2022): a translation is a path in a graph."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, PAD
from natlab.errors import at_most
from natlab.methods.base import Batch, Blueprint, Drafter, State, without_repeats
from natlab.ops.dag import dag_alignment, dag_log_likelihood, force_emit, visit_probabilities
from natlab.ops.projection import token_log_probs
from natlab.ops.select import lowest
from natlab.ops.shapes import interior, is_exporting, within
from natlab.parts.links import Links
from natlab.parts.transformer import Decoder, Memory
from natlab.parts.upsampling import Upsampling
from natlab.search.dag import follow, viterbi, walks
from natlab.search.dag_beam import dag_beam_search
from natlab.search.draft import dag_advance, dag_draft
from natlab.search.repeats import count_repeats

CHOICES = 5  # tokens kept at each vertex for beam search
SHOWN = 3  # tokens and edges saved for each vertex
Spelt = tuple[list[int], list[int]]  # tokens from BOS to EOS, and their vertices


@dataclass(frozen=True, kw_only=True)
class DatOptions(Upsampling):
    upsample: int = 8
    link_heads: int = 8
    force_emit: bool = True  # a revealed token must come from the vertex that was shown it


@dataclass(frozen=True, kw_only=True)
class DatDecode:
    search: Literal["greedy", "lookahead", "viterbi", "joint_viterbi", "beam"] = "lookahead"
    beta: float = 1.0  # Viterbi paths rank by score / length ** beta
    beam: int = 200
    length_penalty: float = 1.1  # the same, for beam search
    repeat_penalty: float = 0.0  # nats, for each repeated trigram beyond the source's; in the beam
    merge_repeats: bool = True
    save_graph: bool = False  # each vertex's tokens and edges, and the chosen path

    def __post_init__(self) -> None:
        if self.beam < 1:
            raise ValueError("beam must be at least 1")
        at_most(self, beam=10_000)
        if self.repeat_penalty < 0:
            raise ValueError("repeat_penalty cannot be negative")
        for name in ("beta", "beam", "length_penalty", "repeat_penalty"):
            search = "viterbi" if name == "beta" else "beam"
            if getattr(self, name) != getattr(DatDecode, name) and search not in self.search:
                raise ValueError(f"{name} is for {search} search, not {self.search}. Set search")


class Dat(Drafter):
    Options = DatOptions
    Decode = DatDecode
    no_details = {"save_graph": False}
    recipe = {
        "model": {"activation": "gelu"},
        "training": {"beta2": 0.999, "clip": 0.1, "label_smoothing": 0.0},
    }

    @classmethod
    def has_deep_links(cls, blueprint: Blueprint) -> bool:
        return False

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        super().check(blueprint)
        if blueprint.options.link_heads < 1 or blueprint.shape.dim % blueprint.options.link_heads:
            raise ValueError("options.link_heads must divide model.dim")

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        length = len(self.decoder.positions.table)
        self.links = Links(
            self.shape, self.options.link_heads, length, self.has_deep_links(blueprint)
        )

    def build_decoder(self) -> Decoder:
        return Decoder(self.shape, self.noise, self.options.upsample * self.shape.max_length)

    def fits(self, source: np.ndarray, target: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        return self.options.upsample * source >= target

    def graph(self, inputs: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """[batch, vertex] -> states [batch, vertex, dim] and links [batch, vertex, vertex]"""
        hidden = self.decoder(self.embedding(inputs), (inputs != PAD)[:, None], memory)
        return hidden, self.links(hidden, (inputs != PAD).sum(1))

    @torch.no_grad()
    def glance(self, batch: Batch, inputs: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """Each token's vertex on the best path, and whether it is revealed; both [batch, time]."""
        hidden, links = self.graph(inputs, memory)
        wanted, real = batch.target[:, None].expand(-1, inputs.shape[1], -1), inputs != PAD
        scores, guess = self.embedding.likeliest(hidden, real, 1, wanted)
        path = dag_alignment(scores[..., 1:], links, real.sum(1), batch.lengths)
        words = interior(batch.lengths, path.shape[1])
        errors = ((guess[..., 0].gather(1, path) != batch.target) & words).sum(1)
        count = (errors * self.options.ratio(batch.progress) + 0.5).long()
        return path, lowest(self.noise.uniform("glance", words.shape), words, count)

    def forced(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """After glancing: the target's emissions [batch, vertex, time], links and vertices."""
        memory, target = self.encode(batch.source), batch.target
        inputs, vertices = self.options.masks(batch.source)
        if self.options.glances:
            path, revealed = self.glance(batch, inputs, memory)
            inputs = inputs.scatter(1, path, target.where(revealed, inputs.gather(1, path)))
        hidden, links = self.graph(inputs, memory)
        wanted = target[:, None].expand(-1, inputs.shape[1], -1)
        emissions, mean = token_log_probs(hidden, self.embedding.weight, wanted, inputs != PAD)
        emissions = emissions.lerp(mean[..., None], batch.smoothing.to(mean.dtype))
        if self.options.glances and self.options.force_emit:
            emissions = force_emit(emissions, path, revealed)
        return emissions, links, vertices

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        log_likelihood = dag_log_likelihood(*self.forced(batch), batch.lengths)
        return {"loss": batch.sentence_mean(-log_likelihood / batch.lengths)}

    def open(self, source: Tensor, count: int) -> State:
        """The graph, with the `count` best "choices" of each vertex and their "scores"."""
        inputs, vertices = self.options.masks(source)
        hidden, links = self.graph(inputs, self.encode(source))
        scores, choices = self.embedding.likeliest(hidden, inputs != PAD, count, inputs[..., None])
        graph = {"source": source, "hidden": hidden, "links": links, "vertices": vertices}
        # The end vertices emit BOS and EOS alone.
        ends = ((inputs == BOS) | (inputs == EOS))[..., None]
        first = torch.arange(choices.shape[-1], device=source.device) == 0
        scores = scores[..., -1:].where(first, -torch.inf).where(ends, scores[..., :-1])
        return graph | {"scores": scores, "choices": inputs[..., None].where(ends, choices)}

    def readable(self, graph: State) -> State:
        """The graph as `emitted` needs it."""
        best = graph["choices"][..., 0], graph["scores"][..., 0]
        return graph | {"normaliser": self.normaliser(graph["hidden"], *best)}

    def walk(self, graph: State, decode: DatDecode) -> Tensor:  # [batch, vertex] PAD off the path
        links, vertices, source = graph["links"], graph["vertices"], graph["source"]
        joint = decode.search in ("lookahead", "joint_viterbi")
        gains = graph["scores"][..., 0] if joint else torch.zeros_like(links[:, 0])
        if "viterbi" in decode.search:
            limit = self.shape.length_limit
            limits, bound = limit((source != PAD).sum(1)), limit(source.shape[1])
            visited = viterbi(links, gains, vertices, limits, bound, decode.beta)
        else:
            visited = follow(links, gains, vertices)
        return graph["choices"][..., 0].where(visited & within(vertices, visited.shape[1]), PAD)

    def beams(self, graph: State, decode: DatDecode, count: int) -> list[list[Spelt]]:
        """Each sentence's best strings, found on the host."""
        names = ("source", "links", "choices", "scores")
        source, links, choices, scores = (graph[name].cpu().numpy() for name in names)
        return [
            dag_beam_search(
                links[row, :size, :size],
                choices[row, :size],
                scores[row, :size],
                beam=decode.beam,
                length_penalty=decode.length_penalty,
                repeat_penalty=decode.repeat_penalty,
                free_repeats=count_repeats(source[row][source[row] != PAD]),
                merged=decode.merge_repeats,
                count=count,
            )
            for row, size in enumerate(graph["vertices"].tolist())
        ]

    def start(self, source: Tensor, decode: DatDecode) -> State:
        whole = decode.search == "beam" or decode.save_graph
        graph = self.open(source, CHOICES if whole else 1)
        # A compiled graph cannot hold Viterbi's loop over lengths, which then waits for `finish`.
        if decode.search == "beam" or ("viterbi" in decode.search and is_exporting()):
            return graph
        return (graph if whole else {}) | {"tokens": self.walk(graph, decode)}

    def _paths(self, state: State, decode: DatDecode) -> list[Spelt]:
        if decode.search == "beam":
            return [best for (best,) in self.beams(state, decode, 1)]
        rows = (state["tokens"] if "tokens" in state else self.walk(state, decode)).cpu().numpy()
        return [(row[row != PAD].tolist(), np.flatnonzero(row != PAD).tolist()) for row in rows]

    def finish(self, state: State, decode: DatDecode) -> list[list[int]]:
        rows = [tokens[1:-1] for tokens, _ in self._paths(state, decode)]
        return list(map(without_repeats, rows)) if decode.merge_repeats else rows

    def details(self, state: State, decode: DatDecode) -> list[dict[str, Any]] | None:
        if not decode.save_graph:
            return None
        edge_probabilities, edges = state["links"].topk(SHOWN)
        columns = {
            "tokens": state["choices"][..., :SHOWN],
            "probabilities": state["scores"][..., :SHOWN].exp(),
            "edges": edges,
            "edge_probabilities": edge_probabilities,
            "visits": visit_probabilities(state["links"]),
        }
        lists = {
            name: (v.double().round(decimals=3) if v.is_floating_point() else v).tolist()
            for name, v in columns.items()
        }
        return [
            {"path": path} | {name: rows[row][: path[-1] + 1] for name, rows in lists.items()}
            for row, (_, path) in enumerate(self._paths(state, decode))
        ]

    def lattice(self, source: Tensor, length: int) -> State:
        graph = self.readable(self.open(source, 1))
        scores, words = graph["scores"][..., 0], graph["choices"][..., 0]
        starts = torch.arange(words.shape[1], device=words.device).expand_as(words)
        paths = walks(graph["links"], scores, graph["vertices"], starts, length)
        readings = words.where(words >= FIRST_WORD, PAD).gather(1, paths.flatten(1))
        return graph | {"readings": readings.view(paths.shape), "places": (starts == 0).to(scores)}

    def advance(self, state: State, last: Tensor, new: Tensor, counts: Tensor) -> State:
        graph, emitted = (state["links"], state["vertices"]), self.emitted(state, new)
        return {"places": dag_advance(state["places"], *graph, emitted, counts)}

    def propose(self, state: State, last: Tensor, length: int) -> Tensor:
        return dag_draft(
            state["places"], state["links"], state["scores"][..., 0], state["readings"]
        )
