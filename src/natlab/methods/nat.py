"""Vanilla NAT (Gu et al., 2018): predict a length, then every token at once."""

from dataclasses import dataclass

from natlab.methods.base import Method
from natlab.networks.parallel import Parallel, ParallelOptions
from natlab.objectives.filling import FillAll
from natlab.objectives.mixing import Mixing
from natlab.search.one_pass import OnePass


@dataclass(frozen=True, kw_only=True)
class NatOptions(ParallelOptions, Mixing):
    pass


class Nat(Method, Parallel):
    Options = NatOptions
    objective = FillAll()
    search = OnePass()
