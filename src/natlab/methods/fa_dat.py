"""FA-DAT (Ma et al., 2023): fine-tune a DAT on expected bigram overlap, in place of likelihood."""

from dataclasses import dataclass

from natlab.methods.base import Blueprint, check_as_parent
from natlab.methods.dat import Dat, DatOptions
from natlab.objectives.paths import PathOverlap


@dataclass(frozen=True, kw_only=True)
class FaDatOptions(DatOptions):
    glance_start: float = 0.1
    force_emit: bool = False


class FaDat(Dat):
    Options = FaDatOptions
    objective = PathOverlap()
    needs = {"init": Dat}
    recipe = {
        "model": Dat.recipe["model"],
        "training": {**Dat.recipe["training"], "updates": 5000, "lr": 2e-4, "warmup": 500},
    }

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        check_as_parent(blueprint, options=("upsample", "link_heads"))

    @classmethod
    def has_deep_links(cls, blueprint: Blueprint) -> bool:
        parent = blueprint.parents["init"]
        return issubclass(parent.method, Dat) and parent.method.has_deep_links(parent)
