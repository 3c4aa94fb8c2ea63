"""The conditional masked language model, with mask-predict (Ghazvininejad et al., 2019)."""

from natlab.methods.base import Method
from natlab.networks.parallel import MaskOptions, Parallel
from natlab.objectives.filling import FillSome
from natlab.search.mask_predict import MaskPredict


class Cmlm(Method, Parallel):
    Options = MaskOptions
    objective = FillSome()
    search = MaskPredict()
