"""CMLM with correction (Huang et al., 2022): it also learns to mend the words of a first pass."""

from natlab.methods.base import Method
from natlab.networks.ordered import Ordered
from natlab.objectives.correcting import CorrectOptions, FillAndCorrect
from natlab.search.rewriting import RewriteAndMask


class Cmlmc(Method, Ordered):
    Options = CorrectOptions
    objective = FillAndCorrect()
    search = RewriteAndMask()
