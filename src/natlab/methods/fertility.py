"""NAT with fertilities (Gu et al., 2018): copy each source word so many times, then translate."""

from natlab.methods.base import Method
from natlab.networks.fertile import Fertile, FertileOptions
from natlab.objectives.fertilities import AlignedFertilities
from natlab.search.fertilities import FromFertilities


class Fertility(Method, Fertile):
    Options = FertileOptions
    objective = AlignedFertilities()
    search = FromFertilities()
