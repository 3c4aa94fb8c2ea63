"""Making a study's codes and vocabulary from the counts of its tokens."""

from collections.abc import Mapping
from pathlib import Path

from natlab.data.bpe import Bpe, cut, learn_codes
from natlab.data.codec import VOCABULARY, Languages, read_bpe, write_vocabulary
from natlab.data.exact import is_whole
from natlab.data.read import read_lines
from natlab.data.sentence_pieces import SentencePieces, learn_model
from natlab.data.vocabulary import Vocabulary
from natlab.errors import UserError
from natlab.files import copy, replacing, write_lines

# Without spaces a token is a whole clause, and learning costs the square of a token's length.
LONGEST_LEARNT = 24


def _take(given: Path, codes: Path, languages: Languages) -> None:
    """A user's own file is read where it lies, so that an error names it."""
    if languages.text.tokeniser == "sentencepiece":
        SentencePieces(given)
        return copy(given, codes)
    if given.suffix in (".model", ".spm") and b"<unk>" in given.read_bytes()[:1000]:
        raise UserError(f"{given} is a SentencePiece model. Set text.tokeniser to sentencepiece.")
    if not Bpe(given).ranks:
        raise UserError(f"{given} holds no codes. For none, set bpe.merges to 0.")
    write_lines(codes, read_lines(given))


def _learn(counts: Mapping[str, int], merges: int, codes: Path, languages: Languages) -> None:
    if languages.text.tokeniser == "sentencepiece":
        with replacing(codes) as partial:
            partial.write_bytes(learn_model(counts, merges))
    elif languages.text.tokeniser == "exact":
        words = {token: count for token, count in counts.items() if not is_whole(token)}
        write_lines(codes, learn_codes(cut(words, LONGEST_LEARNT), merges))
    else:
        write_lines(codes, learn_codes(counts, merges))


def write_codec(
    folder: Path,
    counts: Mapping[str, int],
    languages: Languages,
    merges: int,
    given: Path | None = None,  # codes to take, in place of learning
) -> None:
    """What `Codec` reads from `folder`."""
    codes = folder / languages.codes
    if given:
        _take(given, codes, languages)
    else:
        _learn(dict(sorted(counts.items())), merges, codes, languages)
    if languages.text.tokeniser == "sentencepiece":
        vocabulary = SentencePieces(codes).vocabulary
    else:
        vocabulary = Vocabulary.build(counts, read_bpe(codes, languages))
    write_vocabulary(folder / VOCABULARY, languages, vocabulary)
