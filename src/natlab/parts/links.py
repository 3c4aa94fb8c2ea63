"""The transitions of a directed acyclic Transformer."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from natlab.ops.dag import transitions
from natlab.parts.embedding import Positions
from natlab.parts.layer import initialise
from natlab.parts.options import ModelOptions


class Links(nn.Module):
    def __init__(self, shape: ModelOptions, heads: int, length: int, deep: bool) -> None:
        super().__init__()
        self.heads, dim = heads, shape.dim
        self.positions = Positions(length, replace(shape, positions="learned"))
        self.query, self.key = nn.Linear(2 * dim, dim), nn.Linear(2 * dim, dim)
        self.gate = nn.Linear(2 * dim, heads)
        self.deeper = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Linear(dim, dim, bias=False)) if deep else nn.Identity()
            for _ in "qk"
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):
                initialise(module, shape)

    def forward(self, hidden: Tensor, vertices: Tensor) -> Tensor:
        """[batch, vertex, dim], [batch] -> [batch, vertex, vertex] probabilities"""
        features = torch.cat([hidden, self.positions(hidden.shape[1]).expand_as(hidden)], -1)
        query, key = (
            deeper(linear(features)).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for linear, deeper in zip((self.query, self.key), self.deeper, strict=True)
        )
        return transitions(query, key, self.gate(features), vertices)
