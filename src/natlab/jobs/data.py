"""The jobs that take texts in, and turn training text into token shards."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from natlab.config import Study
from natlab.config.evaluations import VALID
from natlab.data.lexicon import USUAL_COUNT
from natlab.data.spec import TextSpec
from natlab.jobs.task import Task
from natlab.layout import TRAIN, distilled_corpus
from natlab.stages.base import Text
from natlab.stages.encode import CodecFiles, Encode, LearnBpe, Shortlist, Summarise, Tokenise
from natlab.stages.filter import Filter, FilterCounts, Split
from natlab.stages.held_out import Filtered, HeldOut, Overlap
from natlab.stages.inputs import NoisySet, TestSet, ValidSet


def shards(study: Study, corpus: str, form: str) -> list[Path]:
    return [study.layout.corpus(corpus).shard(form, n) for n in range(study.entry.shards)]


def tasks(study: Study) -> Iterator[Task]:
    yield from _sets(study)
    if not study.trainings:
        return
    for name, specs in study.corpora.items():
        yield from _filtering(study, name, specs)
    yield from _overlaps(study)
    yield from _vocabulary(study)
    for name in [*study.corpora, *map(distilled_corpus, study.teachers)]:
        yield from _encoding(study, name)


def _sets(study: Study) -> Iterator[Task]:
    entry, layout = study.entry, study.layout
    for test in study.tests | {
        s["test"]: None for s in study.sweeps.values() if s["test"] == VALID
    }:
        yield Task(TestSet(text=Text.of(study.spec(test)), folder=layout.test(test)), test=test)
    if study.valid:
        used = bool(study.trainings) or any(system.tune for system in study.systems.values())
        yield Task(ValidSet(text=Text.of(study.valid), folder=layout.valid), wanted=used)
    for test, noisy in study.noisy.items():
        assert entry.noise
        job = NoisySet(
            clean=layout.test(noisy["test"]),
            language=entry.source,
            kind=noisy["kind"],
            rate=entry.noise.rate,
            seed=entry.seed,
            folder=layout.test(test),
        )
        yield Task(job, test=test)


def _held_out(study: Study) -> list[Text]:
    chosen = study.entry.filter.held_out
    tests = study.tests if isinstance(chosen, bool) else chosen
    specs = [study.valid or {}, *(study.tests[test] for test in tests if test in study.with_source)]
    return [] if chosen is False else list(map(Text.of, specs))


def _filtering(study: Study, name: str, specs: list[TextSpec]) -> Iterator[Task]:
    corpus, options = study.layout.corpus(name), study.entry.filter
    split = Split(
        texts=list(map(Text.of, specs)),
        shard_count=study.entry.shards,
        shards=shards(study, name, "raw"),
        origin=corpus.origin,
        keys=corpus.keys,
    )
    yield Task(split, corpus=name)
    held_out = HeldOut(
        texts=_held_out(study),
        by_source=options.held_out_sources or name != TRAIN,  # a teacher's targets are its own
        keys=corpus.keys,
        found=corpus.held_out,
    )
    yield Task(held_out, corpus=name)
    options = replace(options, held_out=True, held_out_sources=False)  # these have now acted
    for shard in range(study.entry.shards):
        job = Filter(
            filter=replace(options, max_dropped=1),  # which acts on the counts
            languages=study.languages,
            raw=corpus.shard("raw", shard),
            origin=corpus.origin,
            held_out=corpus.held_out,
            kept=corpus.shard("text", shard),
            dropped=corpus.shard("dropped", shard),
        )
        yield Task(job, corpus=name, shard=shard)
    counts = FilterCounts(
        filter=options,
        languages=study.languages,
        dropped=shards(study, name, "dropped"),
        origin=corpus.origin,
        summary=corpus.filtered,
    )
    yield Task(counts, corpus=name)


def _overlaps(study: Study) -> Iterator[Task]:
    layout = study.layout
    corpora = [
        Filtered(name, corpus.keys, corpus.held_out, shards(study, name, "text"))
        for name, corpus in zip(study.corpora, map(layout.corpus, study.corpora), strict=True)
    ]
    for test in study.tests:
        job = Overlap(test=layout.test(test), corpora=corpora, result=layout.overlap(test))
        yield Task(job, test=test)


def _vocabulary(study: Study) -> Iterator[Task]:
    entry, layout = study.entry, study.layout
    codec = CodecFiles.within(layout.data, study.languages)
    bpe = LearnBpe(
        merges=entry.bpe.merges,
        given=Path(study.codes) if study.codes else None,
        languages=study.languages,
        counts=shards(study, TRAIN, "counts"),
        filtered=layout.corpus(TRAIN).filtered,
        codes=codec.codes,
        vocabulary=codec.vocabulary,
    )
    yield Task(bpe)
    shortlist = Shortlist(
        count=entry.inference.shortlist or USUAL_COUNT,
        ids=shards(study, TRAIN, "ids"),
        codec=codec,
        lexicon=layout.shortlist,
    )
    yield Task(shortlist, wanted=bool(entry.inference.shortlist))


def _encoding(study: Study, name: str) -> Iterator[Task]:
    corpus, codec = study.layout.corpus(name), CodecFiles.within(study.layout.data, study.languages)
    for shard in range(study.entry.shards):
        text, tokens, counts, ids = (
            corpus.shard(form, shard) for form in ("text", "tokens", "counts", "ids")
        )
        tokenise = Tokenise(languages=study.languages, text=text, tokens=tokens, counts=counts)
        yield Task(tokenise, corpus=name, shard=shard)
        yield Task(Encode(tokens=tokens, codec=codec, ids=ids), corpus=name, shard=shard)
    summarise = Summarise(
        ids=shards(study, name, "ids"),
        filtered=corpus.filtered if name in study.corpora else None,
        summary=corpus.summary,
    )
    yield Task(summarise, corpus=name)
