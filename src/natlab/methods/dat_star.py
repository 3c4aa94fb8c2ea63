"""DAT* (Li et al., 2024): DAT with one more layer in the queries and keys of its transitions."""

from natlab.methods.dat import Dat


class DatStar(Dat):
    deep_links = True
