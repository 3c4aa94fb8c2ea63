"""The directed acyclic Transformer (Huang et al., 2022): a translation is a path in a graph."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import FIRST_WORD, PAD
from natlab.methods.base import Blueprint, Drafter, State
from natlab.networks.graph import Graph, GraphOptions
from natlab.objectives.paths import AllPaths, PathOptions
from natlab.search.dag import walks
from natlab.search.draft import dag_advance, dag_draft
from natlab.search.walk import Walk


@dataclass(frozen=True, kw_only=True)
class DatOptions(GraphOptions, PathOptions):
    pass


class Dat(Drafter, Graph):
    Options = DatOptions
    objective = AllPaths()
    search = Walk()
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
        self.deep_links = self.has_deep_links(blueprint)
        super().__init__(blueprint)

    def readable(self, graph: State) -> State:
        """The graph as `emitted` needs it."""
        best = graph["choices"][..., 0], graph["scores"][..., 0]
        return graph | {"normaliser": self.normaliser(graph["hidden"], *best)}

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
