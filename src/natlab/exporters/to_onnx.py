"""Any method's compiled search as ONNX files, with their weights inside."""

from dataclasses import asdict
from pathlib import Path

import onnx
import torch

from natlab.data.vocabulary import FIRST_WORD
from natlab.engine.bound import BoundSearch
from natlab.engine.compiled.cache import graphs_of
from natlab.engine.compiled.examples import made_up, search_whole
from natlab.engine.compiled.graphs import NEXT, NotExportable
from natlab.engine.compiled.weights import with_weights
from natlab.engine.device import precision_of
from natlab.engine.translate import ModelTranslator
from natlab.errors import UserError
from natlab.files import write_json
from natlab.search.base import without_repeats

FORMAT = 1
IN_PYTHON = (
    "This search chooses its words in Python, so a graph cannot hold all of it. Where the method "
    "has one that does not, choose it with --set: beam=1 for CTC, or search=lookahead for DAT."
)


@torch.no_grad()
def _merges_repeats(search: BoundSearch) -> bool:
    """A method's `finish` runs in Python, so it may do no more than a user's script would."""
    found = search_whole(search, search, made_up(search, 8, 12))
    merged = getattr(search.decode, "merge_repeats", False)
    words = ([token for token in tokens if token >= FIRST_WORD] for _, tokens in found)
    if list(map(without_repeats if merged else list, words)) != [ids for ids, _ in found]:
        raise UserError(IN_PYTHON)
    return merged


def write(translator: ModelTranslator, folder: Path) -> None:
    search = translator.searcher.route.search
    try:
        graphs = graphs_of(search).models
    except NotExportable as refusal:
        raise UserError(f"This search cannot be exported: {refusal}") from None
    if not any(value.name == f"{NEXT}tokens" for value in graphs[0].graph.output):
        raise UserError(IN_PYTHON)
    merged = _merges_repeats(search)
    precision = precision_of(search.model)
    for name, graph in zip(["start.onnx", "step.onnx"], graphs, strict=False):
        onnx.save(with_weights(graph, search, precision == "int8"), folder / name)
    facts = {
        "format": FORMAT,
        "decode": asdict(search.decode),
        "merge_repeats": merged,
        "precision": precision,
        "max_length": search.model.shape.max_length,
        "pieces": translator.codec.spellings,
    }
    write_json(folder / "search.json", facts)
