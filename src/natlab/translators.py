"""Opening a model's folder, be the model natlab's own or a pretrained one."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from natlab.data.codec import Codec, Side
from natlab.data.lexicon import load_lexicon
from natlab.engine.decode import Searcher
from natlab.engine.device import Runtime, ready
from natlab.engine.options import InferenceOptions
from natlab.engine.saved import load_model
from natlab.engine.translate import ModelTranslator
from natlab.engine.translator import Translator
from natlab.errors import UserError
from natlab.pretrained.folder import is_pretrained
from natlab.pretrained.options import Decode
from natlab.pretrained.translator import PretrainedTranslator


class Pieces(Protocol):
    def split(self, line: str, side: Side) -> list[str]: ...

    def join(self, pieces: Iterable[str]) -> str:
        """Target pieces as text. Raises KeyError for one that the model lacks."""


class Loaded(NamedTuple):
    """A model on its device, with no search chosen yet."""

    Decode: type  # the dataclass of its search options
    pieces: Pieces
    translator: Callable[[Mapping[str, Any]], Translator]  # for options that have been checked


def load_folder(
    folder: Path, inference: InferenceOptions, runtime: Runtime, shortlist: Path | None = None
) -> Loaded:
    if is_pretrained(folder):
        if shortlist:
            raise UserError("A pretrained model has its own vocabulary, and takes no shortlist.")
        pretrained = PretrainedTranslator(folder, inference, runtime)
        return Loaded(Decode, pretrained, pretrained.using)
    model, codec = ready(load_model(folder), inference.precision, runtime), Codec(folder)
    lexicon = load_lexicon(shortlist, codec) if shortlist else None

    def translator(decode: Mapping[str, Any]) -> Translator:
        searcher = Searcher(model, model.Decode(**decode), runtime, inference.batch_size, lexicon)
        return ModelTranslator(searcher, codec)

    return Loaded(model.Decode, codec, translator)
