"""The text of a model that another tool trained, prepared as it was there."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Literal

from natlab.data.bpe import Bpe
from natlab.data.options import TextOptions
from natlab.data.sentence_pieces import load_processor
from natlab.data.tokenise import SPACE, MosesTokeniser
from natlab.data.vocabulary import BYTE_NAMES, FIRST_WORD, UNK, Vocabulary

CONTINUES, HYPHEN = "@@", "@-@"
# Such a model may choose these within a sentence, and natlab's searches choose only words. So they
# are its first words. The last two leave no trace in the text.
SPECIAL_WORDS = ("<unk>", "<s>", "</s>")
UNK_WORD, BOS_WORD, EOS_WORD = range(FIRST_WORD, FIRST_WORD + 3)


@dataclass(frozen=True, kw_only=True)
class Foreign:
    split: Literal["bpe", "sentencepiece", "words"]
    escaped: bool  # Moses wrote ' as &apos;, and so on
    hyphens: bool  # Moses split words at their hyphens
    source: list[str]  # the symbols that the model reads, as that tool spells them
    target: list[str]  # and those that it writes

    def piece(self, symbol: str) -> str:
        """In natlab's spelling."""
        if self.split == "sentencepiece":
            return symbol
        continues = symbol.endswith(CONTINUES) and symbol != CONTINUES
        return symbol.removesuffix(CONTINUES) if continues else f"{symbol} "


class ForeignMoses(MosesTokeniser):
    def __init__(self, language: str, options: TextOptions, foreign: Foreign) -> None:
        super().__init__(language, options)
        self.foreign = foreign

    @cached_property
    def _tokenise(self) -> Callable[[str], list[str]]:
        from natlab.data.moses import QuickTokenizer

        flags = {"escape": self.foreign.escaped, "aggressive_dash_splits": self.foreign.hyphens}
        return partial(QuickTokenizer(self.language).tokenize, **flags)

    def join(self, tokens: list[str]) -> str:
        if self.options.tokenised:
            return super().join(tokens)
        return self._detokeniser.detokenize(tokens, unescape=self.foreign.escaped)


class _Vocabulary(Vocabulary):
    def __init__(self, pieces: list[str], sentencepiece: bool) -> None:
        super().__init__(pieces)
        if sentencepiece:
            single = {name: bytes([byte]) for byte, name in enumerate(BYTE_NAMES)}
            spelt = (single.get(piece) or piece.replace(SPACE, " ").encode() for piece in pieces)
            self._encoded[FIRST_WORD:] = spelt
        self._encoded[BOS_WORD] = self._encoded[EOS_WORD] = b""


class ForeignPieces:
    """Both sides' pieces in one vocabulary. A piece that its side's dictionary lacks is unknown
    as a whole, which is how the model learnt it."""

    def __init__(self, foreign: Foreign, codes: Path, pieces: list[str]) -> None:
        self.vocabulary: Vocabulary = _Vocabulary(pieces, foreign.split == "sentencepiece")
        self.split: Callable[[list[str]], Iterable[str]]
        if foreign.split == "sentencepiece":
            model = load_processor(codes)
            self.split = lambda tokens: model.encode(
                " ".join(tokens).encode(errors="replace").decode(), out_type=str
            )
        else:
            split = Bpe(codes).split if foreign.split == "bpe" else lambda token: [f"{token} "]
            cached = lru_cache(1 << 20)(split)
            self.split = lambda tokens: (piece for token in tokens for piece in cached(token))
        ids = self.vocabulary.ids
        self.source, self.target = (
            {piece: ids[piece] for piece in map(foreign.piece, symbols)}
            for symbols in (foreign.source, foreign.target)
        )

    def source_ids(self, tokens: list[str]) -> list[int]:
        return [self.source.get(piece, UNK) for piece in self.split(tokens)]

    def ids(self, tokens: list[str]) -> list[int]:
        return [self.target.get(piece, UNK_WORD) for piece in self.split(tokens)]
