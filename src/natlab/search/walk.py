"""Choosing a path through DAT's graph."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.errors import at_most, not_negative
from natlab.networks.base import State
from natlab.networks.graph import Graph
from natlab.ops.dag import visit_probabilities
from natlab.ops.shapes import is_exporting, within
from natlab.search.base import Candidate, Search, as_targets, distinct, without_repeats
from natlab.search.dag import follow, viterbi
from natlab.search.dag_beam import dag_beam_search
from natlab.search.repeats import count_repeats

CHOICES = 5  # tokens kept at each vertex for beam search
SHOWN = 3  # tokens and edges saved for each vertex
type Spelt = tuple[list[int], list[int]]  # tokens from BOS to EOS, and their vertices


@dataclass(frozen=True, kw_only=True)
class WalkDecode:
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
        not_negative(self, "repeat_penalty")
        for name in ("beta", "beam", "length_penalty", "repeat_penalty"):
            search = "viterbi" if name == "beta" else "beam"
            if getattr(self, name) != getattr(WalkDecode, name) and search not in self.search:
                raise ValueError(f"{name} is for {search} search, not {self.search}. Set search")


class Walk(Search[Graph]):
    Decode = WalkDecode
    no_details = {"save_graph": False}

    def start(self, network: Graph, source: Tensor, decode: WalkDecode) -> State:
        whole = decode.search == "beam" or decode.save_graph
        graph = network.open(source, CHOICES if whole else 1)
        # A compiled graph cannot hold Viterbi's loop over lengths, which then waits for `finish`.
        if decode.search == "beam" or ("viterbi" in decode.search and is_exporting()):
            return graph
        return (graph if whole else {}) | {"tokens": walk(network, graph, decode)}

    def _paths(self, network: Graph, state: State, decode: WalkDecode) -> list[Spelt]:
        if decode.search == "beam":
            return [best for (best,) in beams(state, decode, 1)]
        rows = (
            (state["tokens"] if "tokens" in state else walk(network, state, decode)).cpu().numpy()
        )
        return [(row[row != PAD].tolist(), np.flatnonzero(row != PAD).tolist()) for row in rows]

    def finish(self, network: Graph, state: State, decode: WalkDecode) -> list[list[int]]:
        rows = [tokens[1:-1] for tokens, _ in self._paths(network, state, decode)]
        return list(map(without_repeats, rows)) if decode.merge_repeats else rows

    def start_candidates(self, network: Graph, source: Tensor, decode: WalkDecode) -> State:
        return network.open(source, CHOICES if decode.search == "beam" else 1)

    def candidates(
        self, network: Graph, state: State, decode: WalkDecode, count: int
    ) -> list[list[Candidate]]:
        """Each is scored over all its paths. Only the beam finds more than one."""
        if decode.search == "beam":  # with some to spare, as merging makes strings equal
            found = beams(state, decode, count * (2 if decode.merge_repeats else 1))
        else:
            found = [[path] for path in self._paths(network, state, decode)]
        strings = [[tokens[1:-1] for tokens, _ in row] for row in found]
        graph = state["hidden"], state["links"], state["vertices"]
        scores = network.spelling(*graph, as_targets(strings, graph[0].device)).tolist()
        rows = zip(strings, scores, strict=True)
        return [distinct(zip(*row, strict=False), count, decode.merge_repeats) for row in rows]

    def details(
        self, network: Graph, state: State, decode: WalkDecode
    ) -> list[dict[str, Any]] | None:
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
            for row, (_, path) in enumerate(self._paths(network, state, decode))
        ]


def walk(network: Graph, graph: State, decode: WalkDecode) -> Tensor:
    """[batch, vertex] tokens, with PAD off the path."""
    links, vertices, source = graph["links"], graph["vertices"], graph["source"]
    joint = decode.search in ("lookahead", "joint_viterbi")
    gains = graph["scores"][..., 0] if joint else torch.zeros_like(links[:, 0])
    if "viterbi" in decode.search:
        limit = network.shape.length_limit
        limits, bound = limit((source != PAD).sum(1)), limit(source.shape[1])
        visited = viterbi(links, gains, vertices, limits, bound, decode.beta)
    else:
        visited = follow(links, gains, vertices)
    return graph["choices"][..., 0].where(visited & within(vertices, visited.shape[1]), PAD)


def beams(graph: State, decode: WalkDecode, count: int) -> list[list[Spelt]]:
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
