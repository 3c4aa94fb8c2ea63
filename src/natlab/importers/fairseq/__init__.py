"""fairseq's Transformer, vanilla NAT and CMLM, read without fairseq."""

from pathlib import Path
from tempfile import TemporaryDirectory

from natlab.data.codec import Codec
from natlab.engine.saved import save_model
from natlab.files import digest
from natlab.importers.fairseq.checkpoint import read_checkpoint
from natlab.importers.fairseq.design import blueprint_of, method_of
from natlab.importers.fairseq.text import TextFiles, read_dictionaries, write_codec
from natlab.importers.fairseq.weights import convert
from natlab.provenance import provenance


def import_model(file: Path, text: TextFiles, folder: Path, arch: str | None = None) -> list[str]:
    """Write a model to `folder`, which must not exist. Returns what was found, for the user."""
    checkpoint = read_checkpoint(file)
    method = method_of(checkpoint, arch)
    dictionaries = read_dictionaries(checkpoint, text)
    with TemporaryDirectory() as scratch:
        steps = write_codec(Path(scratch), dictionaries, text)
        codec = Codec(Path(scratch))
        blueprint = blueprint_of(checkpoint, method, len(codec.vocabulary))
        model = blueprint.build()
        model.load_state_dict(convert(checkpoint, model, dictionaries, codec), assign=True)
        origin = {"tool": "fairseq", "checkpoint": digest(file), "updates": checkpoint.updates}
        save_model(folder, model, codec, provenance() | {"imported": origin})
    shape, sizes = blueprint.shape, [len(side.symbols) for side in dictionaries]
    return [
        f"Method: {method}, with {shape.encoder_layers}+{shape.decoder_layers} layers of width "
        f"{shape.dim}",
        f"Dictionaries: {sizes[0]:,} source and {sizes[1]:,} target pieces",
        f"Text: {', '.join(steps)}",
    ]
