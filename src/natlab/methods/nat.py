"""Vanilla NAT (Gu et al., 2018): predict a length, then every token at once."""

from natlab.methods.base import Method
from natlab.networks.parallel import Parallel, ParallelOptions
from natlab.objectives.filling import FillAll
from natlab.search.one_pass import OnePass


class Nat(Method, Parallel):
    Options = ParallelOptions
    objective = FillAll()
    search = OnePass()
