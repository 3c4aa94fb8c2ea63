"""The ids of pieces, with the special ids before them and those of bytes after."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from natlab.data.bpe import Bpe

# BLANK sits next to the words, so that "words" and "blank or words" are both slices.
PAD, BOS, EOS, UNK, MASK, BLANK, FIRST_WORD = range(7)
SPECIAL_NAMES = ("<pad>", "<s>", "</s>", "<unk>", "<mask>", "<blank>")
BYTE_NAMES = tuple(f"<0x{byte:02X}>" for byte in range(256))
UNKNOWN_WORD = "\u2047"  # in a source to translate, this word is the UNK id


class Vocabulary:
    """Only pieces are looked up by their spelling, so `<unk>` or `<0x41>` in a text is text."""

    def __init__(self, pieces: Sequence[str], has_bytes: bool = False) -> None:
        self.pieces, self.has_bytes = list(pieces), has_bytes
        self.ids = {piece: index for index, piece in enumerate(pieces, FIRST_WORD)}
        self.first_byte = FIRST_WORD + len(pieces)
        self.names = [*SPECIAL_NAMES, *pieces, *BYTE_NAMES * has_bytes]

    @classmethod
    def build(cls, counts: Mapping[str, int], bpe: Bpe) -> "Vocabulary":
        """Every piece of the counted tokens, commonest first, and every character they hold."""
        pieces: Counter[str] = Counter()
        for token, count in counts.items():
            for piece in bpe.split(token):
                pieces[piece] += count
        for character in set("".join(counts)):
            pieces.update({character: 0, character + " ": 0})
        return cls(sorted(pieces, key=lambda piece: (-pieces[piece], piece)))

    def __len__(self) -> int:
        return len(self.names)

    def spell(self, piece: str) -> list[int]:
        """The id of a piece. One that training never left whole is spelt with the longest known
        parts, and a character that it never saw in bytes, or as UNK where there are none."""
        ids = []
        while piece.strip():
            ends = (end for end in range(len(piece), 0, -1) if piece[end:] != " ")
            end = next((end for end in ends if piece[:end] in self.ids), 0)
            if end:
                ids.append(self.ids[piece[:end]])
            else:
                end = 1 + (piece[1:] == " ")
                ids += self.in_bytes(piece[:end]) if self.has_bytes else [UNK]
            piece = piece[end:]
        return ids

    def in_bytes(self, text: str) -> list[int]:
        return [self.first_byte + byte for byte in text.encode(errors="replace")]

    def name(self, index: int) -> str:
        """An id as a person would read it."""
        return self.names[index]

    @cached_property
    def _encoded(self) -> list[bytes]:
        special = [b""] * FIRST_WORD
        if self.has_bytes:  # then nothing else is UNK
            special[UNK] = f" {UNKNOWN_WORD} ".encode()
        single = [bytes([byte]) for byte in range(256 * self.has_bytes)]
        return [*special, *map(str.encode, self.pieces), *single]

    def text(self, ids: Iterable[int]) -> str:
        """Bytes that make no character are left out."""
        return b"".join(map(self._encoded.__getitem__, ids)).decode(errors="ignore")

    def tokens(self, ids: Iterable[int]) -> list[str]:
        """Every line break is white space, and so none is left."""
        return self.text(ids).split()
