"""A model's trainable weights as one flat vector, in named groups that are updated alike.

With the weights in one tensor, clipping and the update are a few kernels whatever the model. A
checkpoint has each weight under its own name, so their order here is free to change.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from natlab.parts.attention import HeadProjection
from natlab.parts.layer import Layer

ADAMW = "adamw"


class Group(NamedTuple):
    span: slice
    shape: tuple[int, ...]  # [count, rows, columns] for Muon; flat for AdamW

    def of(self, vector: Tensor) -> Tensor:
        return vector[self.span].view(self.shape)


def _hidden_matrices(model: nn.Module) -> dict[Tensor, tuple[int, int]]:
    """The weights that Muon is for, each with the shape of the matrices that it stacks."""
    layers = (module for module in model.modules() if isinstance(module, Layer))
    return {
        linear.weight: (
            linear.out_features // (linear.outputs if isinstance(linear, HeadProjection) else 1),
            linear.in_features,
        )
        for layer in layers
        for linear in layer.modules()
        if isinstance(linear, nn.Linear)
    }


class Groups:
    def __init__(self, model: nn.Module, muon: bool) -> None:
        matrices = _hidden_matrices(model) if muon else {}
        members: dict[tuple[int, ...], list[tuple[str, Tensor]]] = defaultdict(list)
        # Odd sizes go last, to keep matrices aligned.
        for name, weight in sorted(model.named_parameters(), key=lambda p: p[1].numel() % 8):
            if weight.requires_grad:
                members[matrices.get(weight, ())].append((name, weight))
        self.sizes: dict[str, int] = {}  # of each weight, in the vector's order
        self.named: dict[str, Group] = {}
        for shape in sorted(members, reverse=True):
            start = sum(self.sizes.values())
            self.sizes |= {name: weight.numel() for name, weight in members[shape]}
            group = Group(slice(start, sum(self.sizes.values())), (-1, *shape))
            self.named["muon {}x{}".format(*shape) if shape else ADAMW] = group

    def gather(self, model: nn.Module) -> tuple[Tensor, list[nn.Parameter]]:
        """Move the model's weights into one vector, of which they are then views."""
        weights = list(map(model.get_parameter, self.sizes))
        vector = torch.cat([weight.detach().flatten() for weight in weights])
        for weight, piece in zip(weights, vector.split(list(self.sizes.values())), strict=True):
            weight.data = piece.view_as(weight)
        return vector, weights

    def by_name(self, kind: str, vector: Tensor) -> dict[str, Tensor]:
        pieces = vector.split(list(self.sizes.values()))
        return {f"{kind}/{name}": piece for name, piece in zip(self.sizes, pieces, strict=True)}

    def joined(self, kind: str, tensors: Mapping[str, Tensor]) -> Tensor:
        """The reverse of `by_name`. Format 1 of a checkpoint holds the vector itself, in the
        order that AdamW's group has now."""
        if kind in tensors:
            return tensors[kind]
        return torch.cat([tensors[f"{kind}/{name}"] for name in self.sizes])
