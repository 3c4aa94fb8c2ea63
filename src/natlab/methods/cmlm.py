"""The conditional masked language model, with mask-predict (Ghazvininejad et al., 2019)."""

from dataclasses import dataclass

from natlab.methods.base import Method
from natlab.networks.parallel import MaskOptions, Parallel
from natlab.objectives.filling import FillSome
from natlab.objectives.mixing import Mixing
from natlab.search.mask_predict import MaskPredict


@dataclass(frozen=True, kw_only=True)
class CmlmOptions(MaskOptions, Mixing):
    pass


class Cmlm(Method, Parallel):
    Options = CmlmOptions
    objective = FillSome()
    search = MaskPredict()
