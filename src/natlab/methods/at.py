"""The autoregressive Transformer (Vaswani et al., 2017)."""

from natlab.methods.base import Method
from natlab.networks.causal import Causal
from natlab.objectives.next_token import NextToken
from natlab.search.stepwise import Stepwise


class At(Method, Causal):
    objective = NextToken()
    search = Stepwise()
    autoregressive = True
