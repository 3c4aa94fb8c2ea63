"""The translator of natlab's own models: raw text in, detokenised text out."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from itertools import chain, count, islice, pairwise
from typing import Any, Self

import regex

from natlab.data.bpe import LONGEST_SPLIT
from natlab.data.codec import Codec
from natlab.data.exact import JOINER
from natlab.data.tokenise import WIDE_STOPS
from natlab.data.vocabulary import FIRST_WORD, UNK, Vocabulary
from natlab.engine.decode import Searcher
from natlab.engine.device import precision_of
from natlab.engine.route import COMPILED
from natlab.engine.translator import Sources, Translation, Translator

log = logging.getLogger(__name__)
_IN_WORD = r"[^\s\x1c-\x1f\p{P}]"
# No language has such words, and a search would spend minutes on nonsense for each.
ENDLESS = regex.compile(f"(?<!{_IN_WORD})({_IN_WORD}{{{LONGEST_SPLIT + 1},}})")
SENTENCE_ENDS = frozenset(".!?;…。؟।\uff01\uff1f")


def _ends_sentence(piece: str, ends_word: bool) -> bool:
    """A stop inside a word, as in an address, does not; but Chinese puts no space after its own."""
    mark = piece.strip(f" {JOINER}")
    closes = ends_word and not piece.endswith(f"{JOINER} ")
    return mark in SENTENCE_ENDS and (closes or mark in WIDE_STOPS)


def split_long(ids: list[int], limit: int, vocabulary: Vocabulary) -> list[list[int]]:
    """Parts of at most `limit` ids. A line that needs splitting is cut after each sentence, as
    models learn from single ones; a sentence still too long, between words if it has any."""
    if len(ids) <= limit:
        return [ids] if ids else []
    texts = {index: vocabulary.text([index]) if index >= FIRST_WORD else "" for index in set(ids)}
    pieces = [texts[index] for index in ids]
    gaps = [one.endswith(" ") or other.startswith(" ") for one, other in pairwise([*pieces, ""])]
    stops = list(map(_ends_sentence, pieces, gaps))
    parts, start = [], 0
    while start < len(ids):
        last = min(start + limit, len(ids)) - 1
        words = (at for at in range(last, start - 1, -1) if gaps[at] and last < len(ids) - 1)
        sentences = (at for at in range(start + 1, last + 1) if stops[at])
        end = next(chain(sentences, words), last) + 1
        parts.append(ids[start:end])
        start = end
    return parts


class ModelTranslator(Translator):
    def __init__(self, searcher: Searcher, codec: Codec) -> None:
        self.searcher, self.codec, self.languages = searcher, codec, codec.languages
        self.decode, self.runtime = searcher.decode, searcher.runtime
        self.limit = searcher.model.shape.max_length - 2

    @property
    def batch_size(self) -> int:
        return self.searcher.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self.searcher.batch_size = size

    def using(self, decode: Mapping[str, Any]) -> Self:
        old = self.searcher
        options, lexicon = old.model.Decode(**decode), old.route.search.lexicon
        searcher = Searcher(old.model, options, old.runtime, old.batch_size, lexicon)
        return type(self)(searcher, self.codec)

    def text_only(self) -> Self:
        translator = self.using(asdict(self.decode) | dict(self.searcher.model.no_details))
        translator.searcher.detailed = False
        return translator

    def batches(self, batches: Iterable[list[str]]) -> Iterator[list[Translation]]:
        numbers, warned = count(1), False
        for batch in batches:
            encoded, copying = [], {}
            for at, (line, number) in enumerate(zip(batch, numbers, strict=False)):
                if len(line) > LONGEST_SPLIT and ENDLESS.search(line):
                    log.warning(
                        f"Line {number} has a word of over {LONGEST_SPLIT:,} characters: "
                        "it is copied, and the rest is translated."
                    )
                    copying[at], line = self._around_endless_words(line), ""
                encoded.append(ids := self.codec.encode(line))
                if len(ids) > self.limit:
                    log.warning(
                        f"Line {number} has {len(ids)} pieces, over the model's {self.limit}: "
                        "it is translated in parts."
                    )
                if not warned and UNK in ids and (unknown := self.codec.unknown(line)):
                    warned = True
                    log.warning(
                        f"Line {number} is the first with a character that training never saw, "
                        f"{unknown[0]!r}. With the moses tokeniser, the model reads it as <unk>."
                    )
            yield [copying.get(at, found) for at, found in enumerate(self.from_ids(encoded))]

    def _around_endless_words(self, line: str) -> Translation:
        texts = ENDLESS.split(line)  # every second one is such a word
        between = self.from_ids(list(map(self.codec.encode, texts[::2])))
        texts[::2] = [found.text for found in between]
        return Translation(" ".join(filter(None, texts)), [])

    def parts(self, ids: list[int]) -> list[list[int]]:
        return split_long(ids, self.limit, self.codec.vocabulary)

    def from_ids(self, lines: Sequence[list[int]]) -> Iterator[Translation]:
        split = list(map(self.parts, lines))
        outputs = iter(self.searcher([part for parts in split for part in parts]))
        for parts in split:
            mine = list(islice(outputs, len(parts)))
            details = [self._spelt(out.details) for out in mine if out.details]
            yield Translation(self.codec.decode(out.ids for out in mine), details)

    def _spelt(self, details: dict[str, Any]) -> dict[str, Any]:
        def spell(ids: Any) -> Any:
            return (
                list(map(spell, ids)) if isinstance(ids, list) else self.codec.vocabulary.name(ids)
            )

        return {key: spell(value) if key == "tokens" else value for key, value in details.items()}

    def sources(self, line: str) -> list[list[int]]:
        return self.parts(self.codec.encode(line))

    def search(self, sources: Sources) -> object:
        return self.searcher(sources)

    def warm_up(self, blocks: Sequence[Sources]) -> None:
        # A shape is captured in one pass and checked in the next, and PyTorch on a CPU prepares for
        # it in one. A compiled search needs only its sessions and its memory, as for the longest.
        self.search(blocks[-1])
        graphs = self.runtime.graphs
        passes = 2 if graphs else 0 if self.route() == COMPILED else 1
        with graphs.at_once() if graphs else nullcontext():
            for block in list(blocks) * passes:
                self.search(block)

    def route(self) -> str:
        return self.searcher.route.name

    def precision(self) -> str:
        return precision_of(self.searcher.model)
