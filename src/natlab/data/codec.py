"""Everything between raw text and token ids, in both directions."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from natlab.data.bpe import Bpe
from natlab.data.language_codes import base_language
from natlab.data.options import TextOptions
from natlab.data.tokenise import SPACE, UNKNOWN_WORD, Tokeniser
from natlab.data.vocabulary import SPECIAL_NAMES, UNK, Vocabulary
from natlab.files import copy, digest, read_json, write_json

CODES, VOCABULARY = "bpe.codes", "vocabulary.json"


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
        return Tokeniser(self.source, self.text), Tokeniser(self.target, self.text)


def write_vocabulary(path: Path, languages: Languages, vocabulary: Vocabulary) -> None:
    write_json(path, {"languages": asdict(languages), "pieces": vocabulary.pieces})


class _Cache(dict[str, tuple[int, ...]]):
    """Text repeats its words, so most tokens cost one look-up."""

    def __init__(self, compute: Callable[[str], tuple[int, ...]]) -> None:
        self.compute = compute

    def __missing__(self, token: str) -> tuple[int, ...]:
        if len(self) >= 1 << 20:
            self.clear()
        ids = self[token] = self.compute(token)
        return ids


class Codec:
    """Loaded from a folder with the codes and the vocabulary: a study's data, or a model."""

    def __init__(self, folder: Path) -> None:
        self.files = [folder / CODES, folder / VOCABULARY]
        stored = read_json(folder / VOCABULARY)
        self.languages = Languages.from_dict(stored["languages"])
        self.source, self.target = self.languages.tokenisers()
        self.bpe = Bpe(folder / CODES)
        self.vocabulary = Vocabulary(stored["pieces"])
        self._token_ids = _Cache(self._spell).__getitem__

    def _spell(self, token: str) -> tuple[int, ...]:
        pieces = self.bpe.split(token)
        try:
            return tuple(map(self.vocabulary.ids.__getitem__, pieces))
        except KeyError:
            return tuple(chain.from_iterable(map(self.vocabulary.spell, pieces)))

    def ids(self, tokens: Iterable[str]) -> list[int]:
        return list(chain.from_iterable(map(self._token_ids, tokens)))

    def encode(self, line: str) -> list[int]:
        """The ids of a raw source line, without BOS and EOS."""
        spelt = (
            (UNK,) if token.lstrip(SPACE) == UNKNOWN_WORD else self._token_ids(token)
            for token in self.source.split(line)
        )
        return list(chain.from_iterable(spelt))

    @cached_property
    def spellings(self) -> list[str]:
        """A name for each id, for other tools. A piece that looks like a special id, as the start
        of a token could, has a space before it."""
        pieces = (" " * (piece in SPECIAL_NAMES) + piece for piece in self.vocabulary.pieces)
        return [*SPECIAL_NAMES, *pieces]

    @cached_property
    def spelt(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.spellings)}

    def digest(self) -> str:
        return digest(*self.files)

    def save(self, folder: Path) -> None:
        for file in self.files:
            copy(file, folder / file.name)
