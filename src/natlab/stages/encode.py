"""From clean text to token shards."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from natlab.data.codec import VOCABULARY, Codec, Languages
from natlab.data.learn import write_codec
from natlab.data.lexicon import learn_lexicon, save_lexicon
from natlab.data.read import read_own_tsv
from natlab.data.shards import Corpus, digest_shards, write_shard
from natlab.files import read_json, write_json, write_lines
from natlab.stages.base import Job, Output


@dataclass(frozen=True)
class CodecFiles:
    codes: Path
    vocabulary: Path

    @classmethod
    def within(cls, folder: Path, languages: Languages) -> "CodecFiles":
        return cls(folder / languages.codes, folder / VOCABULARY)

    def open(self) -> Codec:
        return Codec(self.codes.parent)


@dataclass(frozen=True, kw_only=True)
class Tokenise(Job):
    """Tokenise one shard of a raw or distilled corpus."""

    languages: Languages
    text: Path
    tokens: Output
    counts: Output

    def run(self) -> None:
        sources, targets = self.languages.tokenisers()
        counted: Counter[str] = Counter()

        def rows() -> Iterator[str]:
            for pair in read_own_tsv(self.text):
                source, target = sources.split(pair[0]), targets.split(pair[1])
                counted.update(source + target)
                yield f"{' '.join(source)}\t{' '.join(target)}"

        write_lines(self.tokens, rows())
        write_json(self.counts, counted)


@dataclass(frozen=True, kw_only=True)
class LearnBpe(Job):
    """Learn how to split tokens into pieces, or take the user's file, and list the vocabulary."""

    rule = "bpe"
    merges: int
    given: Path | None = None  # the user's codes
    languages: Languages
    counts: list[Path]  # so that memory follows types, not text
    filtered: Path | None = None  # waited for, as it refuses an emptied corpus
    codes: Output
    vocabulary: Output

    def run(self) -> None:
        total: Counter[str] = Counter()
        for shard in self.counts:
            total.update(read_json(shard))
        write_codec(self.codes.parent, total, self.languages, self.merges, self.given)


@dataclass(frozen=True, kw_only=True)
class Encode(Job):
    """Turn one shard's tokens into ids."""

    tokens: Path
    codec: CodecFiles
    ids: Output

    def run(self) -> None:
        codec, rows = self.codec.open(), read_own_tsv(self.tokens)
        write_shard(self.ids, ((codec.ids(s.split()), codec.ids(t.split())) for s, t in rows))


@dataclass(frozen=True, kw_only=True)
class Summarise(Job):
    """Count and hash a corpus's ids."""

    rule = "corpus"
    ids: list[Path]
    filtered: Path | None = None  # waited for, as it refuses an emptied corpus
    summary: Output

    def run(self) -> None:
        facts = {"pairs": len(Corpus(self.ids)), "sha256": digest_shards(self.ids)}
        write_json(self.summary, facts)


@dataclass(frozen=True, kw_only=True)
class Shortlist(Job):
    """Learn which target pieces each source piece suggests."""

    count: int
    ids: list[Path]
    codec: CodecFiles
    lexicon: Output

    def run(self) -> None:
        codec = self.codec.open()
        learnt = learn_lexicon(Corpus(self.ids), len(codec.vocabulary), self.count)
        save_lexicon(self.lexicon, learnt, codec)
