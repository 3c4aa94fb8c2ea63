"""The glancing Transformer (Qian et al., 2021): reveal more where the model errs more."""

from dataclasses import dataclass

from natlab.methods.base import Method
from natlab.networks.parallel import Parallel, ParallelOptions
from natlab.objectives.filling import FillGlancing
from natlab.objectives.glancing import Glancing
from natlab.objectives.mixing import Mixing
from natlab.search.one_pass import OnePass


@dataclass(frozen=True, kw_only=True)
class GlatOptions(ParallelOptions, Glancing, Mixing):
    length_weight: float = 0.05
    glance_end: float = 0.3
    glance_until: float = 1.0


class Glat(Method, Parallel):
    Options = GlatOptions
    objective = FillGlancing()
    search = OnePass()
    recipe = {"model": {"activation": "gelu"}, "training": {"beta2": 0.999, "clip": 5.0}}
