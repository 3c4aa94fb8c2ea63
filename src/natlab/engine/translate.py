"""The translator of natlab's own models: raw text in, detokenised text out."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from itertools import chain, count, groupby, islice, pairwise
from typing import Any, Self

import regex

from natlab.data.bpe import LONGEST_SPLIT
from natlab.data.codec import Codec
from natlab.data.exact import JOINER
from natlab.data.tokenise import WIDE_STOPS
from natlab.data.vocabulary import FIRST_WORD, MASK, UNK, Vocabulary
from natlab.engine.decode import Searcher
from natlab.engine.device import precision_of
from natlab.engine.probing import Lister, drafts_of, forced_scores
from natlab.engine.route import COMPILED
from natlab.engine.translator import Sources, Translation, Translator
from natlab.errors import UserError
from natlab.methods import built_in, find_method
from natlab.methods.base import Candidate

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

    def _require(self, flag: str, lack: str) -> None:
        if not getattr(self.searcher.model, flag):
            able = [name for name in built_in() if getattr(find_method(name), flag)]
            raise UserError(f"This model's method {lack}. These do: {', '.join(able)}.")

    def candidates(self, sources: Sources, count: int) -> list[list[Candidate]]:
        self._require("has_candidates", "does not give an n-best list")
        return [list(output.candidates) for output in Lister(self.searcher, count)(sources)]

    def text(self, parts: Sources) -> str:
        return self.codec.decode(parts)

    def target(self, line: str, number: int) -> list[int]:
        ids, shape = self.codec.ids(self.codec.target.split(line)), self.searcher.model.shape
        if len(ids) > (most := shape.length_limit(shape.max_length) - 1):
            raise UserError(f"Line {number} of the target is over the model's {most} pieces.")
        if UNK in ids:
            log.warning(f"Line {number} of the target has text that the model scores as <unk>.")
        return ids

    def scores(self, sources: Sources, targets: Sources) -> list[float]:
        self._require("has_likelihood", "does not give a whole translation a probability")
        return forced_scores(self.searcher, sources, targets)

    def drafts(self, source: Sequence[int]) -> list[str]:
        def shown(draft: list[int]) -> Iterator[str]:
            for masked, run in groupby(draft, lambda index: index == MASK):
                ids = list(run)
                yield from ["<mask>"] * len(ids) if masked else [self.text([ids])]

        return [" ".join(shown(draft)) for draft in drafts_of(self.searcher, source)]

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
