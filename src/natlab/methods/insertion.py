"""The Insertion Transformer (Stern et al., 2019): each pass may put a word into every gap."""

from natlab.methods.base import Method
from natlab.networks.editing import Inserter
from natlab.objectives.editing import FillGaps, Middling
from natlab.search.editing import InsertEverywhere


class Insertion(Method, Inserter):
    Options = Middling
    objective = FillGaps()
    search = InsertEverywhere()
