"""Everything between raw text and token ids, in both directions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from natlab.data.bpe import Bpe
from natlab.data.exact import ExactBpe
from natlab.data.foreign import Foreign, ForeignMoses, ForeignPieces
from natlab.data.language_codes import base_language
from natlab.data.options import TextOptions
from natlab.data.sentence_pieces import SentencePieces
from natlab.data.tokenise import Tokeniser, tokeniser_for
from natlab.data.vocabulary import BYTE_NAMES, SPECIAL_NAMES, UNK, Vocabulary
from natlab.files import copy, digest, read_json, write_json

CODES, SENTENCEPIECE, VOCABULARY = "bpe.codes", "sentencepiece.model", "vocabulary.json"
Side = Literal["source", "target"]


@dataclass(frozen=True, kw_only=True)
class Languages:
    source: str
    target: str
    text: TextOptions = field(default_factory=TextOptions)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Languages":
        return cls(
            source=values["source"], target=values["target"], text=TextOptions(**values["text"])
        )

    @property
    def are_one(self) -> bool:
        """Whether the task stays in one language, as summarising and correcting do."""
        return base_language(self.source) == base_language(self.target)

    def tokenisers(self) -> tuple[Tokeniser, Tokeniser]:
        return tokeniser_for(self.source, self.text), tokeniser_for(self.target, self.text)

    @property
    def codes(self) -> str:
        """The name of the file that says how tokens split into pieces."""
        return SENTENCEPIECE if self.text.tokeniser == "sentencepiece" else CODES

    def suit(self, study: "Languages") -> bool:
        """Whether a model of these reads and writes a study's text. Its tokeniser is its own
        affair, unless that lowercases the target in another way than the study's scores do."""
        ours, theirs = self.tokenisers()[1], study.tokenisers()[1]
        alike = not self.text.lowercase or ours.lower("I") == theirs.lower("I")
        text = replace(
            self.text, tokeniser=study.text.tokeniser, comma_below=study.text.comma_below
        )
        return alike and replace(self, text=text) == study


def codec_files(folder: Path) -> list[Path]:
    """The codes and the vocabulary of a model, which has one kind of codes."""
    codes = folder / SENTENCEPIECE
    return [codes if codes.exists() else folder / CODES, folder / VOCABULARY]


def read_bpe(codes: Path, languages: Languages) -> Bpe:
    return (ExactBpe if languages.text.tokeniser == "exact" else Bpe)(codes)


def write_vocabulary(
    path: Path, languages: Languages, vocabulary: Vocabulary, foreign: Foreign | None = None
) -> None:
    stored = asdict(languages)
    if languages.text.tokeniser == "moses":  # stored weights are found by the hash of this file
        del stored["text"]["tokeniser"]
    if not (languages.text.comma_below and "ro" in {t.language for t in languages.tokenisers()}):
        del stored["text"]["comma_below"]
    imported = {"foreign": asdict(foreign)} if foreign else {}
    write_json(path, {"languages": stored, "pieces": vocabulary.pieces} | imported)


class _Cache(dict[str, tuple[int, ...]]):
    """Text repeats its words, so most tokens cost one look-up."""

    def __init__(self, compute: Callable[[str], tuple[int, ...]]) -> None:
        self.compute = compute

    def __missing__(self, token: str) -> tuple[int, ...]:
        if len(self) >= 1 << 20:
            self.clear()
        ids = self[token] = self.compute(token)
        return ids


class BpePieces:
    def __init__(self, bpe: Bpe, vocabulary: Vocabulary) -> None:
        self.bpe, self.vocabulary = bpe, vocabulary
        self._token_ids = _Cache(self._spell).__getitem__

    def _spell(self, token: str) -> tuple[int, ...]:
        pieces = self.bpe.split(token)
        try:
            return tuple(map(self.vocabulary.ids.__getitem__, pieces))
        except KeyError:
            return tuple(chain.from_iterable(map(self.vocabulary.spell, pieces)))

    def ids(self, tokens: list[str]) -> list[int]:
        return list(chain.from_iterable(map(self._token_ids, tokens)))


class Codec:
    """Loaded from a folder with the codes and the vocabulary: a study's data, or a model."""

    def __init__(self, folder: Path) -> None:
        stored = read_json(folder / VOCABULARY)
        self.languages = languages = Languages.from_dict(stored["languages"])
        self.files = [codes := folder / languages.codes, folder / VOCABULARY]
        self.source, self.target = languages.tokenisers()
        self.foreign = foreign = Foreign(**stored["foreign"]) if "foreign" in stored else None
        pieces: BpePieces | SentencePieces | ForeignPieces
        if foreign:
            pieces = ForeignPieces(foreign, codes, stored["pieces"])
            if languages.text.tokeniser == "moses":
                self.source = ForeignMoses(languages.source, languages.text, foreign)
                self.target = ForeignMoses(languages.target, languages.text, foreign)
        elif languages.text.tokeniser == "sentencepiece":
            pieces = SentencePieces(codes)
        else:
            vocabulary = Vocabulary(stored["pieces"], has_bytes=languages.text.tokeniser != "moses")
            pieces = BpePieces(read_bpe(codes, languages), vocabulary)
        self.vocabulary, self.ids = pieces.vocabulary, pieces.ids  # `ids` takes a line's tokens
        self._source_ids = pieces.source_ids if isinstance(pieces, ForeignPieces) else self.ids

    def encode(self, line: str) -> list[int]:
        """The ids of a raw source line, without BOS and EOS."""
        ids, *others = map(self._source_ids, self.source.split_source(line))
        return list(chain(ids, *([UNK, *run] for run in others)))

    def decode(self, parts: Iterable[Sequence[int]]) -> str:
        """One line of target text, from the ids of each of its parts."""
        return self.target.join_parts(list(map(self.vocabulary.tokens, parts)))

    def unknown(self, line: str) -> list[str]:
        """The characters of a source line that become UNK."""
        if self.vocabulary.has_bytes:
            return []
        characters = set("".join(chain(*self.source.split_source(line))))
        return sorted(characters - self._alphabet)

    @cached_property
    def _alphabet(self) -> set[str]:
        return set("".join(self.foreign.source if self.foreign else self.vocabulary.pieces))

    @cached_property
    def spellings(self) -> list[str]:
        """A name for each id, for other tools. A piece that looks like a special id or a byte, as
        the start of a token could, has a space before it."""
        single = BYTE_NAMES * self.vocabulary.has_bytes
        taken = {*SPECIAL_NAMES, *single}
        return [*SPECIAL_NAMES, *(" " * (p in taken) + p for p in self.vocabulary.pieces), *single]

    @cached_property
    def spelt(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.spellings)}

    def split(self, line: str, side: Side) -> list[str]:
        ids = self.encode(line) if side == "source" else self.ids(self.target.split(line))
        return [self.spellings[index] for index in ids]

    def join(self, pieces: Iterable[str]) -> str:
        return self.decode([[self.spelt[piece] for piece in pieces]])

    def digest(self) -> str:
        return digest(*self.files)

    def save(self, folder: Path) -> None:
        for file in self.files:
            copy(file, folder / file.name)
