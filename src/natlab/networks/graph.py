"""DAT's network: the decoder's positions are the vertices of a graph, with links between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, PAD
from natlab.networks.base import State
from natlab.networks.upsampled import Upsampled, Upsampling
from natlab.ops.dag import dag_log_likelihood
from natlab.ops.projection import token_log_probs
from natlab.ops.shapes import within
from natlab.parts.links import Links
from natlab.parts.options import ModelOptions
from natlab.parts.transformer import Memory


@dataclass(frozen=True, kw_only=True)
class GraphOptions(Upsampling):
    upsample: int = 8
    link_heads: int = 8


class Graph(Upsampled):
    deep_links = False  # one more layer in the links' queries and keys

    def __init__(self, shape: ModelOptions, options: Any, vocabulary_size: int) -> None:
        super().__init__(shape, options, vocabulary_size)
        length = len(self.decoder.positions.table)
        self.links = Links(shape, options.link_heads, length, self.deep_links)

    def fits(self, source: np.ndarray, target: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        return self.options.upsample * source >= target

    def graph(self, inputs: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """[batch, vertex] -> states [batch, vertex, dim] and links [batch, vertex, vertex]"""
        hidden = self.read(inputs, memory)
        return hidden, self.links(hidden, (inputs != PAD).sum(1))

    def open(self, source: Tensor, count: int) -> State:
        """The graph, with the `count` best "choices" of each vertex and their "scores"."""
        inputs, vertices = self.masks(source)
        hidden, links = self.graph(inputs, self.encode(source))
        scores, choices = self.embedding.likeliest(hidden, inputs != PAD, count, inputs[..., None])
        graph = {"source": source, "hidden": hidden, "links": links, "vertices": vertices}
        # The end vertices emit BOS and EOS alone.
        ends = ((inputs == BOS) | (inputs == EOS))[..., None]
        first = torch.arange(choices.shape[-1], device=source.device) == 0
        scores = scores[..., -1:].where(first, -torch.inf).where(ends, scores[..., :-1])
        return graph | {"scores": scores, "choices": inputs[..., None].where(ends, choices)}

    def spelling(self, hidden: Tensor, links: Tensor, vertices: Tensor, targets: Tensor) -> Tensor:
        """[batch, K] log p of the targets, [batch, K, time], over all the paths of the graphs;
        minus infinity for one that does not fit."""
        width = hidden.shape[1]
        wanted = targets.flatten(1)[:, None].expand(-1, width, -1)
        emissions, _ = token_log_probs(
            hidden, self.embedding.weight, wanted, within(vertices, width)
        )
        lengths = (targets != PAD).sum(2)
        scores = [
            dag_log_likelihood(one.contiguous(), links, vertices, length.minimum(vertices))
            for one, length in zip(emissions.chunk(targets.shape[1], 2), lengths.T, strict=True)
        ]
        return torch.stack(scores, 1).where(lengths <= vertices[:, None], -torch.inf)

    def likelihood(self, source: Tensor, target: Tensor) -> Tensor:  # [batch]
        inputs, vertices = self.masks(source)
        hidden, links = self.graph(inputs, self.encode(source))
        return self.spelling(hidden, links, vertices, target[:, None])[:, 0]
