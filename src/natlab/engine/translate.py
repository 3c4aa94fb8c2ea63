"""Raw text in, detokenised text out, one line for one line."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from natlab.data.codec import Codec
from natlab.data.lexicon import load_lexicon
from natlab.data.vocabulary import Vocabulary
from natlab.engine.decode import Searcher
from natlab.engine.device import Runtime, ready
from natlab.engine.options import InferenceOptions
from natlab.engine.saved import load_model

log = logging.getLogger(__name__)
SENTENCE_ENDS = frozenset(".!?;…。؟।\uff01\uff1f")


@dataclass(frozen=True)
class Translation:
    text: str
    details: list[dict[str, Any]]  # the method's, for each part of the line


def split_long(ids: list[int], limit: int, vocabulary: Vocabulary) -> list[list[int]]:
    """Parts of at most `limit` ids. A line that needs splitting is cut after each sentence, as
    models learn from single ones; a sentence still too long, between words if it has any."""
    if len(ids) <= limit:
        return [ids] if ids else []
    parts, start = [], 0
    while start < len(ids):
        pieces = [vocabulary.name(index) for index in ids[start : start + limit]]
        words = [end for end, piece in enumerate(pieces, 1) if piece.endswith(" ")]
        stops = (end for end in words if end > 1 and pieces[end - 1].strip() in SENTENCE_ENDS)
        whole = start + limit >= len(ids) or not words
        end = next(stops, len(pieces) if whole else words[-1])
        parts.append(ids[start : start + end])
        start += end
    return parts


class Translator:
    def __init__(self, searcher: Searcher, codec: Codec) -> None:
        self.searcher, self.codec = searcher, codec
        self.limit = searcher.model.shape.max_length - 2

    def using(self, decode: Mapping[str, Any]) -> "Translator":
        """The same model with other search options."""
        old = self.searcher
        options, lexicon = old.model.Decode(**decode), old.route.search.lexicon
        searcher = Searcher(old.model, options, old.runtime, old.batch_size, lexicon)
        return Translator(searcher, self.codec)

    def text_only(self) -> "Translator":
        """The same translations, without the work that only `details` need."""
        translator = self.using(asdict(self.searcher.decode) | dict(self.searcher.model.no_details))
        translator.searcher.detailed = False
        return translator

    def __call__(self, lines: Iterable[str], ahead: int = 10_000) -> Iterator[Translation]:
        """`ahead` lines are read, sorted by length and translated before any is given back."""
        numbered = enumerate(lines, 1)
        while chunk := list(islice(numbered, ahead)):
            encoded = [self.codec.encode(line) for _, line in chunk]
            for (number, _), ids in zip(chunk, encoded, strict=True):
                if len(ids) > self.limit:
                    log.warning(
                        f"Line {number} has {len(ids)} pieces, over the model's {self.limit}: "
                        "it is translated in parts."
                    )
            yield from self.from_ids(encoded)

    def parts(self, ids: list[int]) -> list[list[int]]:
        return split_long(ids, self.limit, self.codec.vocabulary)

    def from_ids(self, lines: Sequence[list[int]]) -> Iterator[Translation]:
        split = list(map(self.parts, lines))
        outputs = iter(self.searcher([part for parts in split for part in parts]))
        for parts in split:
            mine = list(islice(outputs, len(parts)))
            tokens = [token for out in mine for token in self.codec.vocabulary.tokens(out.ids)]
            details = [self._spelt(out.details) for out in mine if out.details]
            yield Translation(self.codec.target.join(tokens), details)

    def _spelt(self, details: dict[str, Any]) -> dict[str, Any]:
        def spell(ids: Any) -> Any:
            return (
                list(map(spell, ids)) if isinstance(ids, list) else self.codec.vocabulary.name(ids)
            )

        return {key: spell(value) if key == "tokens" else value for key, value in details.items()}


def open_translator(
    folder: Path,
    decode: Mapping[str, Any],
    inference: InferenceOptions,
    runtime: Runtime,
    shortlist: Path | None = None,
) -> Translator:
    model, codec = ready(load_model(folder), inference.precision, runtime), Codec(folder)
    lexicon = load_lexicon(shortlist, codec) if shortlist else None
    searcher = Searcher(model, model.Decode(**decode), runtime, inference.batch_size, lexicon)
    return Translator(searcher, codec)
