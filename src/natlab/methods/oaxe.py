"""OaXE (Du et al., 2021): fine-tune a one-pass model on a loss that ignores word order."""

from dataclasses import dataclass

from natlab.methods.base import Blueprint, Method, check_as_parent
from natlab.networks.base import Layerwise
from natlab.networks.parallel import Parallel
from natlab.objectives.any_order import AnyOrder, AnyOrderOptions
from natlab.search.one_pass import OnePass


@dataclass(frozen=True, kw_only=True)
class OaxeOptions(AnyOrderOptions, Layerwise):
    pass


class Oaxe(Method, Parallel):
    Options = OaxeOptions
    objective = AnyOrder()
    search = OnePass()
    needs = {"init": Parallel}  # this loss cannot teach word order, so the parent must have

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        check_as_parent(blueprint, options=("inputs",))
