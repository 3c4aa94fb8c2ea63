"""From clean text to token shards."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from natlab.data.bpe import Bpe, learn_codes
from natlab.data.codec import Codec, Languages, write_vocabulary
from natlab.data.lexicon import learn_lexicon, save_lexicon
from natlab.data.read import read_lines, read_own_tsv
from natlab.data.shards import Corpus, digest_shards, write_shard
from natlab.data.vocabulary import Vocabulary
from natlab.errors import UserError
from natlab.files import read_json, write_json, write_lines
from natlab.stages import Settings


def tokenise(settings: Settings, text: Path, tokens: Path, counts: Path) -> None:
    sources, targets = Languages.from_dict(settings["languages"]).tokenisers()
    counted: Counter[str] = Counter()

    def rows() -> Iterator[str]:
        for pair in read_own_tsv(text):
            source, target = sources.split(pair[0]), targets.split(pair[1])
            counted.update(source + target)
            yield f"{' '.join(source)}\t{' '.join(target)}"

    write_lines(tokens, rows())
    write_json(counts, counted)


def bpe(settings: Settings, counts: list[Path], codes: Path, vocabulary: Path) -> None:
    """Joint codes and a joint vocabulary, from token counts: memory follows types, not text."""
    total: Counter[str] = Counter()
    for shard in counts:
        total.update(read_json(shard))
    if settings["codes"]:
        if not Bpe(Path(settings["codes"])).ranks:  # read here, so that an error names this file
            raise UserError(f"{settings['codes']} holds no codes. For none, set bpe.merges to 0.")
        write_lines(codes, read_lines(Path(settings["codes"])))
    else:
        write_lines(codes, learn_codes(dict(sorted(total.items())), settings["merges"]))
    languages = Languages.from_dict(settings["languages"])
    write_vocabulary(vocabulary, languages, Vocabulary.build(total, Bpe(codes)))


def encode(settings: Settings, tokens: Path, codes: Path, ids: Path) -> None:
    codec = Codec(codes.parent)
    write_shard(
        ids, ((codec.ids(s.split()), codec.ids(t.split())) for s, t in read_own_tsv(tokens))
    )


def shortlist(settings: Settings, ids: list[Path], codes: Path, lexicon: Path) -> None:
    codec = Codec(codes.parent)
    learnt = learn_lexicon(Corpus(ids), len(codec.vocabulary), settings["count"])
    save_lexicon(lexicon, learnt, codec)


def summarise(settings: Settings, ids: list[Path], summary: Path) -> None:
    """Hash the corpus once, so that no training job has to."""
    write_json(summary, {"pairs": len(Corpus(ids)), "sha256": digest_shards(ids)})
