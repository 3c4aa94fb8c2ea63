"""NAT-CRF (Sun et al., 2019): one pass, with a score for each pair of neighbouring tokens."""

from natlab.methods.base import Method
from natlab.networks.chained import Chained, ChainOptions
from natlab.objectives.chain import ChainLikelihood
from natlab.search.chain import BestChain


class Crf(Method, Chained):
    Options = ChainOptions
    objective = ChainLikelihood()
    search = BestChain()
