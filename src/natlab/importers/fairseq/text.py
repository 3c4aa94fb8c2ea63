"""fairseq's dictionaries and the user's codes, as a model's vocabulary."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path

from natlab.data.bpe import END, HEADER, Bpe
from natlab.data.codec import CODES, SENTENCEPIECE, VOCABULARY, Languages, write_vocabulary
from natlab.data.foreign import CONTINUES, HYPHEN, SPECIAL_WORDS, Foreign
from natlab.data.language_codes import is_unspaced
from natlab.data.options import TextOptions
from natlab.data.read import opened, read_lines
from natlab.data.sentence_pieces import load_processor
from natlab.data.tokenise import SPACE
from natlab.data.vocabulary import BYTE_NAMES, Vocabulary
from natlab.errors import UserError
from natlab.files import copy, write_lines
from natlab.importers.fairseq.checkpoint import Checkpoint

BOS, PAD, EOS, UNK, FIRST_WORD = range(5)  # fairseq's ids
ENTRY = re.compile(r"(.+?) -?\d+( #fairseq:overwrite)?\s*", re.DOTALL)
FILLER = re.compile(r"madeupword\d{4}")  # pads a dictionary to a multiple of 8
ESCAPE = re.compile(r"&(amp|lt|gt|quot|apos|#91|#93|#124);")
FITTING = 0.9  # the least share of a dictionary that its codes explain; users protect some words


@dataclass(frozen=True, kw_only=True)
class TextFiles:
    """What a checkpoint does not hold."""

    data_bin: Path
    codes: Path | None = None
    source: str
    target: str
    tokenised: bool = False


@dataclass(frozen=True)
class Dictionary:
    file: Path
    symbols: list[str]  # from fairseq's FIRST_WORD on

    @property
    def words(self) -> list[str]:
        return [symbol for symbol in self.symbols if not FILLER.fullmatch(symbol)]


def _read_dictionary(file: Path) -> Dictionary:
    lines = dict.fromkeys(["<s>", "<pad>", "</s>", "<unk>"], 0)
    with opened(file) as raw:
        marked = {number for number, line in enumerate(raw, 1) if line.startswith(BOM_UTF8)}
    for number, line in enumerate(read_lines(file), 1):
        if number > 1 and number in marked:  # one in the training text is a piece like any other
            line = f"\ufeff{line}"
        if not line.strip():
            continue
        if not (entry := ENTRY.fullmatch(line)):
            raise UserError(f"{file}, line {number}: expected a piece, a space and a count.")
        if lines.setdefault(entry[1], number) != number:
            raise UserError(
                f"{file}, line {number}: {entry[1]!r} already has an id, and natlab cannot give a "
                "piece two."
            )
    return Dictionary(file, list(lines)[FIRST_WORD:])


def read_dictionaries(checkpoint: Checkpoint, text: TextFiles) -> list[Dictionary]:
    """The source's and the target's. Their files may bear other names than languages, as `src`."""
    theirs = [checkpoint.settings.get(f"{side}_lang") for side in ("source", "target")]
    given, found = [text.source, text.target], []
    if theirs != given and (theirs[0] == text.target or theirs[1] == text.source):
        raise UserError(
            f"{checkpoint.file} translates from {theirs[0]} to {theirs[1]}. Mend --source and "
            "--target."
        )
    for names in zip(theirs, given, strict=True):
        files = [text.data_bin / f"dict.{name}.txt" for name in names if name]
        if not (file := next(filter(Path.is_file, files), None)):
            raise UserError(
                f"There is no {files[0]}. Give --data-bin the folder that fairseq-preprocess wrote."
            )
        found.append(_read_dictionary(file))
    return found


def _write_bpe(given: Path, file: Path) -> set[str]:
    """Returns the pieces that its merges make."""
    lines = list(read_lines(given))
    if lines and re.fullmatch(r"\S+ \S+ \d+", lines[0]):  # fastBPE's: counts, and no header
        lines = [HEADER, *(line.rpartition(" ")[0] for line in lines)]
    else:
        Bpe(given)  # so that a fault is reported in the user's file
    write_lines(file, lines)
    bpe = Bpe(file)
    made = set(map("".join, bpe.ranks))
    inner = {piece for piece in made if not piece.endswith(END)}
    # Where END is a symbol of its own, a piece that was never merged with it can end a word too.
    last = made if bpe.end_apart else made - inner
    return {piece + CONTINUES for piece in inner} | {piece.removesuffix(END) for piece in last}


def _write_codes(folder: Path, source: Dictionary, codes: Path, sentencepiece: bool) -> None:
    """Codes of another run would turn words into <unk> in silence, so they are checked."""
    if sentencepiece:
        model = load_processor(codes)
        made = set(map(model.id_to_piece, range(model.get_piece_size())))
        copy(codes, folder / SENTENCEPIECE)
    else:
        made = _write_bpe(codes, folder / CODES)
    merged = [word for word in source.words if len(word.removesuffix(CONTINUES)) > 1]
    if len(missing := [w for w in merged if w not in made]) > (1 - FITTING) * len(merged):
        raise UserError(
            f"{codes} cannot make {len(missing):,} of the pieces in {source.file}, such as "
            f"{missing[0]!r}. Give the codes that the model's training text was split with."
        )


def _is_sentencepiece(words: list[str]) -> bool:
    return sum(word.startswith(SPACE) for word in words) > sum(w.endswith(CONTINUES) for w in words)


def write_codec(folder: Path, dictionaries: list[Dictionary], text: TextFiles) -> list[str]:
    """How the text was prepared shows in the dictionaries. Returns those steps, in words."""
    source, target = dictionaries
    words = [word for word in source.words + target.words if word not in BYTE_NAMES]
    sentencepiece = _is_sentencepiece(words)
    if text.codes:
        _write_codes(folder, source, text.codes, sentencepiece)
    elif sentencepiece or any(word.endswith(CONTINUES) for word in source.words):
        raise UserError(
            f"{source.file} holds parts of words. Give --bpe-codes the file that split them: "
            "the codes of subword-nmt or fastBPE, or a SentencePiece model."
        )
    else:
        write_lines(folder / CODES, [HEADER])
    moses = not (sentencepiece or text.tokenised)
    for language in filter(is_unspaced, [text.source, text.target] * moses):
        raise UserError(
            f"natlab cannot know which segmenter split the model's {language} text into words. "
            "Import it with --tokenised, and give it segmented text."
        )
    letters = "".join(words)
    options = TextOptions(
        tokeniser="sentencepiece" if sentencepiece else "moses",
        lowercase=letters == letters.lower() != letters.upper(),
        tokenised=text.tokenised,
    )
    foreign = Foreign(
        split="sentencepiece" if sentencepiece else "bpe" if text.codes else "words",
        escaped=moses and any(map(ESCAPE.search, words)),
        hyphens=moses and HYPHEN in words,
        source=source.symbols,
        target=target.symbols,
    )
    pieces = dict.fromkeys(map(foreign.piece, [*SPECIAL_WORDS, *target.symbols, *source.symbols]))
    # In lower case, as a study has its own.
    languages = Languages(source=text.source.lower(), target=text.target.lower(), text=options)
    write_vocabulary(folder / VOCABULARY, languages, Vocabulary(list(pieces)), foreign)
    steps = {
        "already tokenised": text.tokenised,
        "Moses tokens": moses,
        "escapes such as &apos;": foreign.escaped,
        "hyphens split off": foreign.hyphens,
        "lower case": options.lowercase,
        {"bpe": "BPE", "words": "whole words"}.get(foreign.split, "SentencePiece"): True,
    }
    return [step for step, taken in steps.items() if taken]
