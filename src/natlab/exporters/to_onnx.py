"""Any method's compiled search as ONNX files, with their weights inside."""

from dataclasses import asdict
from pathlib import Path

import onnx

from natlab.engine.compiled.cache import graphs_of
from natlab.engine.compiled.graphs import NotExportable
from natlab.engine.compiled.weights import with_weights
from natlab.engine.device import precision_of
from natlab.engine.translate import Translator
from natlab.errors import UserError
from natlab.files import write_json

FORMAT = 1


def write(translator: Translator, folder: Path) -> None:
    search = translator.searcher.route.search
    try:
        graphs = graphs_of(search).models
    except NotExportable as refusal:
        raise UserError(f"This search cannot be exported: {refusal}") from None
    if not any(value.name == "next.tokens" for value in graphs[0].graph.output):
        raise UserError(
            "This search chooses its words in Python, so a graph cannot hold all of it. Choose one "
            "that does not with --set, such as beam=1 for CTC or search=lookahead for DAT."
        )
    precision = precision_of(search.model)
    for name, graph in zip(["start.onnx", "step.onnx"], graphs, strict=False):
        onnx.save(with_weights(graph, search, precision == "int8"), folder / name)
    facts = {
        "format": FORMAT,
        "decode": asdict(search.decode),
        "precision": precision,
        "max_length": search.model.shape.max_length,
        "pieces": translator.codec.spellings,
    }
    write_json(folder / "search.json", facts)
