"""Pieces by the SentencePiece library, in place of BPE."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from natlab.data.bpe import commonest, cut
from natlab.data.exact import STAND_IN
from natlab.data.tokenise import SPACE
from natlab.data.vocabulary import BYTE_NAMES, Vocabulary
from natlab.errors import UserError

LONGEST_LEARNT = 256  # characters; the library passes over a longer text than 4,192 bytes


def _hidden(text: str) -> str:
    """The library would take a text's own `▁` for a space."""
    return text.replace(SPACE, STAND_IN)


def learn_model(counts: Mapping[str, int], pieces: int) -> bytes:
    """A unigram model that changes no text, with at most so many pieces beyond the characters."""
    from sentencepiece import SentencePieceTrainer

    counts, model = commonest(cut(counts, LONGEST_LEARNT)), io.BytesIO()
    characters = {SPACE, *_hidden("".join(counts))}
    SentencePieceTrainer.train(
        sentence_iterator=(f"{_hidden(word)}\t{count}" for word, count in counts.items()),
        input_format="tsv",
        model_writer=model,
        vocab_size=pieces + len(characters) + len(BYTE_NAMES) + 3,  # and <unk>, <s> and </s>
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        num_threads=1,  # their number would change the rounding, and so the pieces
        minloglevel=2,
    )
    return model.getvalue()


class _Vocabulary(Vocabulary):
    def text(self, ids: Iterable[int]) -> str:
        return super().text(ids).replace(SPACE, " ").replace(STAND_IN, SPACE)


def load_processor(path: Path) -> Any:
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor()
    try:
        model.load_from_serialized_proto(path.read_bytes())
    except RuntimeError:
        raise UserError(
            f"{path} is not a SentencePiece model. Give the .model file that spm_train writes."
        ) from None
    return model


class SentencePieces:
    def __init__(self, path: Path) -> None:
        self.model = model = load_processor(path)
        pieces, unwritten = [], (model.is_control, model.is_unknown, model.is_unused)
        self.bytes: dict[str, int] = {}  # the model's own, if it has any
        for index in range(model.get_piece_size()):
            piece = model.id_to_piece(index)
            if model.is_byte(index):
                self.bytes[piece] = BYTE_NAMES.index(piece)
            elif not any(kind(index) for kind in unwritten):
                pieces.append(piece)
        self.vocabulary: Vocabulary = _Vocabulary(pieces, has_bytes=True)

    def ids(self, tokens: list[str]) -> list[int]:
        """Of a whole line at once, since a user's model may have pieces that cross a space."""
        ids, known = [], self.vocabulary.ids
        line = _hidden(" ".join(tokens)).encode(errors="replace").decode()  # no lone surrogates
        for piece in self.model.encode(line, out_type=str):
            if piece in known:
                ids.append(known[piece])
            elif piece in self.bytes:
                ids.append(self.vocabulary.first_byte + self.bytes[piece])
            else:  # the text that the model has no piece for
                ids += self.vocabulary.in_bytes(piece)
        return ids
