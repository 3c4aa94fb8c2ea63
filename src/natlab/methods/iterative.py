"""Iterative refinement (Lee et al., 2018): each pass rewrites the output of the one before."""

from natlab.methods.base import Method
from natlab.networks.parallel import Parallel
from natlab.objectives.refining import Refine, RefineOptions
from natlab.search.rewriting import Rewrite


class Iterative(Method, Parallel):
    Options = RefineOptions
    objective = Refine()
    search = Rewrite()
