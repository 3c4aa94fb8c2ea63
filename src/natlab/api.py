"""What `natlab.load` returns. The `translate` command goes through it too."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, Literal, overload

from natlab.engine.device import choose_runtime
from natlab.engine.options import InferenceOptions
from natlab.engine.saved import trust
from natlab.engine.translate import Translator, open_translator
from natlab.errors import UserError
from natlab.origin import find_origin
from natlab.settings import Key, checked

# Exporting takes seconds, which a look at a few sentences should not wait for.
SENTENCES_BEFORE_COMPILING = 50


class Model:
    """A trained model, ready to translate. Calls from several threads take turns."""

    def __init__(self, translator: Translator, decode: Mapping[str, Any]) -> None:
        self._base, self._decode, self._lock = translator, dict(decode), Lock()
        self._searching = lru_cache(8)(lambda decode: translator.using(asdict(decode)).text_only())

    @overload
    def translate(self, text: str, batch_size: int = ..., **decode: Any) -> str: ...

    @overload
    def translate(self, text: Iterable[str], batch_size: int = ..., **decode: Any) -> list[str]: ...

    def translate(
        self, text: str | Iterable[str], batch_size: int = 128, **decode: Any
    ) -> str | list[str]:
        """A line gives a line, and lines give a list. `decode` holds search options: `beam=1`."""
        lines = [text] if isinstance(text, str) else list(text)
        for number, line in enumerate(lines, 1):
            if not isinstance(line, str):
                raise UserError(f"Line {number} must be text, not {type(line).__name__}: {line!r}.")
        with self._lock, self._base.searcher.runtime.borrowed():
            found = [line.text for line in self.translator(batch_size, decode)(lines)]
        return found[0] if isinstance(text, str) else found

    def translator(self, batch_size: int, decode: Mapping[str, Any], key: Key = ()) -> Translator:
        """For these options, which are checked. `key` is what an error calls them."""
        options = checked(self._base.searcher.model.Decode, self._decode | dict(decode), key)
        translator = self._searching(options)
        translator.searcher.batch_size = checked(
            InferenceOptions, {"batch_size": batch_size}
        ).batch_size
        return translator

    def split(self, line: str, side: Literal["source", "target"] = "source") -> list[str]:
        """The pieces that the model reads or writes. One that ends a token ends in a space."""
        codec = self._base.codec
        if side not in ("source", "target"):
            raise UserError(f"side must be 'source' or 'target', not {side!r}.")
        ids = codec.encode(line) if side == "source" else codec.ids(codec.target.split(line))
        return [codec.spellings[index] for index in ids]

    def join(self, pieces: Iterable[str]) -> str:
        """Target pieces as text."""
        codec = self._base.codec
        try:
            ids = [codec.spelt[piece] for piece in pieces]
        except KeyError as error:
            raise UserError(f"{error} is not one of this model's pieces.") from None
        return codec.target.join(codec.vocabulary.tokens(ids))


def open_model(
    folder: str | os.PathLike[str],
    device: str,
    precision: str | None,
    shortlist: str | os.PathLike[str] | None,
    eager: bool,
    trust_code: bool,
) -> Model:
    origin = find_origin(Path(folder).expanduser())
    for file in origin.model.glob("*.py") if trust_code else []:
        trust(file)
    inference = checked(InferenceOptions, {"precision": precision or origin.precision})
    runtime = choose_runtime(device, not eager, SENTENCES_BEFORE_COMPILING)
    listed = Path(shortlist).expanduser() if shortlist else origin.shortlist
    return Model(open_translator(origin.model, {}, inference, runtime, listed), origin.decode)
