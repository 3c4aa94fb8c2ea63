"""The directed acyclic Transformer (Huang et al., 2022): a translation is a path in a graph."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, PAD
from natlab.methods.base import Batch, Blueprint, Method, State, without_repeats
from natlab.ops.dag import dag_alignment, dag_log_likelihood, force_emit, visit_probabilities
from natlab.ops.projection import token_log_probs
from natlab.ops.select import lowest
from natlab.ops.shapes import interior, within
from natlab.parts.length import length_limit
from natlab.parts.links import Links
from natlab.parts.transformer import Decoder, Memory
from natlab.parts.upsampling import Upsampling
from natlab.search.dag import follow, viterbi
from natlab.search.dag_beam import dag_beam_search

CHOICES = 5  # tokens kept at each vertex for beam search
SHOWN = 3  # tokens and edges saved for each vertex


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
    merge_repeats: bool = True
    save_graph: bool = False  # each vertex's tokens and edges, and the chosen path

    def __post_init__(self) -> None:
        if self.beam < 1:
            raise ValueError("beam must be at least 1")
        for name, search in [("beta", "viterbi"), ("beam", "beam"), ("length_penalty", "beam")]:
            if getattr(self, name) != getattr(DatDecode, name) and search not in self.search:
                raise ValueError(f"{name} is for {search} search, not {self.search}. Set search")


class Dat(Method):
    Options = DatOptions
    Decode = DatDecode
    recipe = {
        "model": {"activation": "gelu"},
        "training": {"beta2": 0.999, "clip": 0.1, "label_smoothing": 0.0},
    }
    deep_links: ClassVar[bool] = False

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        super().check(blueprint)
        if blueprint.options.link_heads < 1 or blueprint.shape.dim % blueprint.options.link_heads:
            raise ValueError("options.link_heads must divide model.dim")

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        length = len(self.decoder.positions.table)
        self.links = Links(self.shape, self.options.link_heads, length, self.deep_links)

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

    def loss(self, batch: Batch) -> dict[str, Tensor]:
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
        log_likelihood = dag_log_likelihood(emissions, links, vertices, batch.lengths)
        return {"loss": batch.sentence_mean(-log_likelihood / batch.lengths)}

    def start(self, source: Tensor, decode: DatDecode) -> State:
        inputs, vertices = self.options.masks(source)
        hidden, links = self.graph(inputs, self.encode(source))
        count = CHOICES if decode.search == "beam" or decode.save_graph else 1
        scores, choices = self.embedding.likeliest(hidden, inputs != PAD, count, inputs[..., None])
        # The end vertices emit BOS and EOS alone.
        ends = ((inputs == BOS) | (inputs == EOS))[..., None]
        first = torch.arange(choices.shape[-1], device=source.device) == 0
        scores = scores[..., -1:].where(first, -torch.inf).where(ends, scores[..., :-1])
        choices = inputs[..., None].where(ends, choices)

        state = {"vertices": vertices}
        if count > 1:
            state |= {"links": links, "scores": scores, "choices": choices}
        if decode.search != "beam":
            joint = decode.search in ("lookahead", "joint_viterbi")
            gains = scores[..., 0] if joint else torch.zeros_like(scores[..., 0])
            if "viterbi" in decode.search:
                limits, bound = length_limit((source != PAD).sum(1)), length_limit(source.shape[1])
                visited = viterbi(links, gains, vertices, limits, bound, decode.beta)
            else:
                visited = follow(links, gains, vertices)
            state["tokens"] = choices[..., 0].where(
                visited & within(vertices, visited.shape[1]), PAD
            )
        return state

    def _paths(self, state: State, decode: DatDecode) -> list[tuple[list[int], list[int]]]:
        """Each sentence's tokens, from BOS to EOS, and their vertices."""
        if decode.search != "beam":
            rows = state["tokens"].cpu().numpy()
            return [(row[row != PAD].tolist(), np.flatnonzero(row != PAD).tolist()) for row in rows]
        links, choices, scores = (state[k].cpu().numpy() for k in ("links", "choices", "scores"))
        return [
            dag_beam_search(
                links[row, :size, :size],
                choices[row, :size],
                scores[row, :size],
                beam=decode.beam,
                length_penalty=decode.length_penalty,
            )
            for row, size in enumerate(state["vertices"].tolist())
        ]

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
