"""The Levenshtein Transformer (Gu et al., 2019): delete and insert until nothing changes."""

from natlab.methods.base import Method
from natlab.networks.editing import Editor, EditorOptions
from natlab.objectives.editing import ImitateEdits
from natlab.search.editing import DeleteAndInsert


class Levenshtein(Method, Editor):
    Options = EditorOptions
    objective = ImitateEdits()
    search = DeleteAndInsert()
