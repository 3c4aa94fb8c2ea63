"""The ids of BPE pieces, and the special ids before them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from natlab.data.bpe import Bpe

# BLANK sits next to the words, so that "words" and "blank or words" are both slices.
PAD, BOS, EOS, UNK, MASK, BLANK, FIRST_WORD = range(7)
SPECIAL_NAMES = ("<pad>", "<s>", "</s>", "<unk>", "<mask>", "<blank>")


class Vocabulary:
    """Special ids have no spelling, so a literal `<unk>` in a text is ordinary text."""

    def __init__(self, pieces: Sequence[str]) -> None:
        self.pieces = list(pieces)
        self.ids = {piece: index for index, piece in enumerate(pieces, FIRST_WORD)}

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
        return FIRST_WORD + len(self.pieces)

    def spell(self, piece: str) -> list[int]:
        """The id of a piece. One that training never left whole is spelt with the longest known
        parts, so only a character that training never saw becomes UNK."""
        ids = []
        while piece.strip():
            ends = (end for end in range(len(piece), 0, -1) if piece[end:] != " ")
            end = next((end for end in ends if piece[:end] in self.ids), 1)
            ids.append(self.ids.get(piece[:end], UNK))
            piece = piece[end:]
        return ids

    def name(self, index: int) -> str:
        """An id as a person would read it."""
        return SPECIAL_NAMES[index] if index < FIRST_WORD else self.pieces[index - FIRST_WORD]

    def tokens(self, ids: Iterable[int]) -> list[str]:
        return "".join(
            self.pieces[index - FIRST_WORD] for index in ids if index >= FIRST_WORD
        ).split()
