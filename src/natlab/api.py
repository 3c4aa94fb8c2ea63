"""What `natlab.load` returns. The `translate` command goes through it too."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any, overload

from natlab.data.codec import Side
from natlab.engine import inspecting
from natlab.engine.device import Runtime, choose_runtime
from natlab.engine.drafts import edit
from natlab.engine.inspecting import Hypothesis
from natlab.engine.options import InferenceOptions
from natlab.engine.saved import trust
from natlab.engine.translator import AHEAD, Translator
from natlab.errors import UserError
from natlab.origin import find_origin
from natlab.settings import Key, checked
from natlab.translators import Loaded, load_folder

# Exporting takes seconds, which a look at a few sentences should not wait for.
SENTENCES_BEFORE_COMPILING = 50
KEPT = 4  # searches that stay ready; each holds a copy of the weights


def _lines(text: str | Iterable[str], name: str = "Line") -> list[str]:
    lines = [text] if isinstance(text, str) else list(text)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            raise UserError(f"{name} {number} must be text, not {type(line).__name__}: {line!r}.")
    return lines


class Model:
    """A trained model, ready to translate. Calls from several threads take turns."""

    def __init__(self, loaded: Loaded, runtime: Runtime, decode: Mapping[str, Any]) -> None:
        self._loaded, self._runtime = loaded, runtime
        self._decode, self._lock = dict(decode), Lock()
        self._recent: dict[str, Translator] = {}  # by their search options, the latest last

    @overload
    def translate(
        self, text: str, batch_size: int = ..., *, draft: str | None = ..., **decode: Any
    ) -> str: ...

    @overload
    def translate(
        self,
        text: Iterable[str],
        batch_size: int = ...,
        *,
        draft: Iterable[str] | None = ...,
        **decode: Any,
    ) -> list[str]: ...

    def translate(
        self,
        text: str | Iterable[str],
        batch_size: int = 128,
        *,
        draft: str | Iterable[str] | None = None,
        **decode: Any,
    ) -> str | list[str]:
        """A line gives a line, and lines give a list. `decode` holds search options: `beam=1`.
        With a `draft` for each line, a method that edits starts from that."""
        lines = _lines(text)
        with self._lock, self._runtime.borrowed():
            translator = self.translator(batch_size, decode)
            if draft is None:
                found = [line.text for line in translator(lines)]
            else:
                found = edit(translator, lines, _lines(draft, "Draft"))
        return found[0] if isinstance(text, str) else found

    @overload
    def nbest(
        self, text: str, n: int = ..., batch_size: int = ..., **decode: Any
    ) -> list[Hypothesis]: ...

    @overload
    def nbest(
        self, text: Iterable[str], n: int = ..., batch_size: int = ..., **decode: Any
    ) -> list[list[Hypothesis]]: ...

    def nbest(
        self, text: str | Iterable[str], n: int = 5, batch_size: int = 128, **decode: Any
    ) -> list[Hypothesis] | list[list[Hypothesis]]:
        """For a line or for each of some, at most `n` different (text, log-probability). They are
        in the search's order, so the first is the translation. A narrow search finds fewer."""
        lines = _lines(text)
        batches = (lines[start : start + AHEAD] for start in range(0, len(lines), AHEAD))
        with self._lock, self._runtime.borrowed():
            found = list(chain(*inspecting.nbest(self.translator(batch_size, decode), batches, n)))
        return found[0] if isinstance(text, str) else found

    @overload
    def score(self, sources: str, targets: str, batch_size: int = ...) -> float: ...  # type: ignore[overload-overlap]

    @overload
    def score(
        self, sources: Iterable[str], targets: Iterable[str], batch_size: int = ...
    ) -> list[float]: ...

    def score(
        self, sources: str | Iterable[str], targets: str | Iterable[str], batch_size: int = 128
    ) -> float | list[float]:
        """log p(target | source) of a pair or of each of some, in nats, for the whole sentence. It
        is minus infinity for a target that the model cannot write."""
        sides = _lines(sources, "Source"), _lines(targets, "Target")
        with self._lock, self._runtime.borrowed():
            found = inspecting.score(self.translator(batch_size, {}), *sides)
        return found[0] if isinstance(sources, str) else found

    @overload
    def trace(self, text: str, **decode: Any) -> list[str]: ...

    @overload
    def trace(self, text: Iterable[str], **decode: Any) -> list[list[str]]: ...

    def trace(self, text: str | Iterable[str], **decode: Any) -> list[str] | list[list[str]]:
        """The draft after each step of the search, with <mask> where a piece is yet to come. The
        last is the translation, and a method of one pass has no other."""
        lines = _lines(text)
        with self._lock, self._runtime.borrowed():
            found = inspecting.trace(self.translator(1, decode), lines)
        return found[0] if isinstance(text, str) else found

    def translator(self, batch_size: int, decode: Mapping[str, Any], key: Key = ()) -> Translator:
        """For these options, which are checked. `key` is what an error calls them."""
        options: Any = checked(self._loaded.Decode, self._decode | dict(decode), key)
        if not (translator := self._recent.pop(repr(options), None)):
            translator = self._loaded.translator(asdict(options)).text_only()
        self._recent = dict([*self._recent.items(), (repr(options), translator)][-KEPT:])
        inference = checked(InferenceOptions, {"batch_size": batch_size})
        translator.batch_size = inference.batch_size
        return translator

    def split(self, line: str, side: Side = "source") -> list[str]:
        """The pieces that the model reads or writes."""
        if side not in ("source", "target"):
            raise UserError(f"side must be 'source' or 'target', not {side!r}.")
        return self._loaded.pieces.split(line, side)

    def join(self, pieces: Iterable[str]) -> str:
        """Target pieces as text."""
        try:
            return self._loaded.pieces.join(pieces)
        except KeyError as error:
            raise UserError(f"{error} is not one of this model's pieces.") from None


def open_model(
    folder: str | os.PathLike[str],
    device: str,
    precision: str | None,
    shortlist: str | os.PathLike[str] | None,
    eager: bool,
    trust_code: bool,
) -> Model:
    origin = find_origin(Path(folder).expanduser().absolute())
    for file in origin.model.glob("*.py") if trust_code else []:
        trust(file)
    inference = checked(InferenceOptions, {"precision": precision or origin.precision})
    device = "cpu" if (device, inference.precision) == ("auto", "int8") else device
    runtime = replace(choose_runtime(device, not eager, SENTENCES_BEFORE_COMPILING), guest=True)
    listed = origin.shortlist if shortlist is None else shortlist
    lexicon = Path(listed).expanduser() if listed else None
    return Model(load_folder(origin.model, inference, runtime, lexicon), runtime, origin.decode)
