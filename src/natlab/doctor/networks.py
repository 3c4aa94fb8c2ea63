"""Networks with random weights, for checks and timings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from natlab.data.vocabulary import EOS, PAD
from natlab.methods.at import At
from natlab.methods.base import Blueprint, Method, State
from natlab.networks.fertile import Fertile
from natlab.parts.embedding import Embedding
from natlab.parts.length import CLASSES, LengthPredictor
from natlab.parts.options import ModelOptions


def blueprint_of(
    method: type[Method],
    shape: Mapping[str, Any],
    vocabulary: int,
    parents: Mapping[str, Blueprint] | None = None,
) -> Blueprint:
    """With the method's usual options and its own `model` settings."""
    return Blueprint(
        method=method,
        shape=ModelOptions(**{**shape, **method.recipe.get("model", {})}),
        options=method.Options(),
        vocabulary_size=vocabulary,
        parents=parents or {},
    )


class ForcedAt(At):
    """A class of its own, so that its compiled graph is never taken for that of `at`."""

    def start(self, source: Tensor, decode: Any) -> State:
        return super().start(source, decode) | {"limits": (source != PAD).sum(1) - 1}


@torch.no_grad()
def with_forced_lengths(blueprint: Blueprint) -> Method:
    """Random weights that write as many words as the source has, with no work left out."""
    forced = ForcedAt if blueprint.method is At else blueprint.method
    model = replace(blueprint, method=forced).build()
    for module in model.modules():
        if isinstance(module, LengthPredictor):
            offsets = (torch.arange(CLASSES) - CLASSES // 2).abs()
            module.classifier.bias.copy_(-100 * offsets.clamp_max(30))  # well within fp16
        if isinstance(module, Fertile):
            module.fertility.bias.fill_(-100)[1] = 0
        if isinstance(module, Embedding):
            module.weight[EOS] = 0  # an average score, so a beam ends only at its limit
    return model
