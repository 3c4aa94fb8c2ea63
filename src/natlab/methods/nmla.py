"""NMLA (Shao and Feng, 2022): fine-tune a CTC on expected bigram overlap, in any order."""

from dataclasses import dataclass

from natlab.methods.base import Blueprint, check_as_parent
from natlab.methods.ctc import Ctc
from natlab.networks.base import Layerwise
from natlab.networks.upsampled import Upsampling
from natlab.objectives.bigrams import AlignmentOverlap


@dataclass(frozen=True, kw_only=True)
class NmlaOptions(Upsampling, Layerwise):
    pass


class Nmla(Ctc):
    Options = NmlaOptions
    objective = AlignmentOverlap()
    needs = {"init": Ctc}
    recipe = {
        "model": Ctc.recipe["model"],
        "training": {**Ctc.recipe["training"], "updates": 6000, "lr": 3e-4, "warmup": 500},
    }

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        check_as_parent(blueprint, options=("upsample",))
