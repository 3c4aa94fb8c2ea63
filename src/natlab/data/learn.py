"""Making a study's codes and vocabulary from the counts of its tokens."""

from collections.abc import Mapping
from pathlib import Path

from natlab.data.bpe import Bpe, BpeOptions, cut, learn_codes
from natlab.data.codec import VOCABULARY, Languages, read_bpe, write_vocabulary
from natlab.data.exact import is_whole
from natlab.data.read import read_lines
from natlab.data.sentence_pieces import SentencePieces, learn_model
from natlab.data.vocabulary import Vocabulary
from natlab.errors import UserError
from natlab.files import copy, replacing, write_lines

# Without spaces a token is a whole clause, and learning costs the square of a token's length.
LONGEST_LEARNT = 24


def check_codes(path: Path, languages: Languages) -> None:
    """Read a user's own file where it lies, so that an error names it."""
    if languages.text.tokeniser == "sentencepiece":
        SentencePieces(path)
    elif path.suffix in (".model", ".spm") and b"<unk>" in path.read_bytes()[:1000]:
        raise UserError(f"{path} is a SentencePiece model. Add text: {{tokeniser: sentencepiece}}.")
    elif not Bpe(path).ranks:
        raise UserError(f"{path} holds no codes. For none, set bpe.merges to 0.")


def _bpe(
    codes: Path, counts: Mapping[str, int], languages: Languages, options: BpeOptions
) -> Vocabulary:
    if options.codes:
        write_lines(codes, read_lines(Path(options.codes)))
    elif languages.text.tokeniser == "exact":
        words = {token: count for token, count in counts.items() if not is_whole(token)}
        write_lines(codes, learn_codes(cut(words, LONGEST_LEARNT), options.merges))
    else:
        write_lines(codes, learn_codes(counts, options.merges))
    return Vocabulary.build(counts, read_bpe(codes, languages))


def _sentencepiece(model: Path, counts: Mapping[str, int], options: BpeOptions) -> Vocabulary:
    if options.codes:
        copy(Path(options.codes), model)
    else:
        with replacing(model) as partial:
            partial.write_bytes(learn_model(counts, options.merges))
    return SentencePieces(model).vocabulary


def write_codec(
    folder: Path, counts: Mapping[str, int], languages: Languages, options: BpeOptions
) -> None:
    """What `Codec` reads from `folder`. Memory follows the distinct tokens, not the text."""
    codes, counts = folder / languages.codes, dict(sorted(counts.items()))
    if options.codes:
        check_codes(Path(options.codes), languages)
    if languages.text.tokeniser == "sentencepiece":
        vocabulary = _sentencepiece(codes, counts, options)
    else:
        vocabulary = _bpe(codes, counts, languages, options)
    write_vocabulary(folder / VOCABULARY, languages, vocabulary)
