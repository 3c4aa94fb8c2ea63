# From raw training text to token shards.

from natlab.data.lexicon import USUAL_COUNT


rule split:
    """Check a corpus, mark its repeats, fix what is held out, and cut it into shards.

    The test sets are no input, since a new one must rerun nothing here."""
    input:
        files=lambda w: inputs_of(*STUDY.corpora[w.corpus]),
        valid=L.valid,
    output:
        shards=shards("{corpus}", "raw"),
        origin=CORPUS.origin,
    wildcard_constraints:
        corpus=one_of(STUDY.corpora),
    params:
        settings=settings(
            1,
            lambda w: {"parts": STUDY.corpora[w.corpus], "shards": ENTRY.shards},
            lambda w: inputs_of(*STUDY.corpora[w.corpus]),
        ),
    log:
        L.log("split", "{corpus}"),
    benchmark:
        L.benchmark("split", "{corpus}")
    resources:
        **MACHINE.needs("split"),
    shell:
        stage(
            "filter.split",
            "--valid {input.valid:q} --study {L.settings:q} --store {L.store:q}"
            " --shards {output.shards:q} --origin {output.origin:q}",
        )


rule filter:
    """Drop bad pairs from one shard."""
    input:
        raw=CORPUS.shard("raw", "{shard}"),
        origin=CORPUS.origin,
    output:
        kept=CORPUS.shard("text", "{shard}"),
        dropped=CORPUS.shard("dropped", "{shard}"),
    wildcard_constraints:
        corpus=one_of(STUDY.corpora),
    params:
        settings=settings(1, lambda w: {"filter": asdict(ENTRY.filter), "languages": LANGUAGES}),
    log:
        L.log("filter", "{corpus}", "{shard}"),
    benchmark:
        L.benchmark("filter", "{corpus}", "{shard}")
    resources:
        **MACHINE.needs("filter"),
    shell:
        stage(
            "filter.filter_shard",
            "--raw {input.raw:q} --origin {input.origin:q}"
            " --kept {output.kept:q} --dropped {output.dropped:q}",
        )


rule filter_counts:
    """Add up what the filters dropped, and refuse an emptied corpus."""
    input:
        dropped=shards("{corpus}", "dropped"),
        origin=CORPUS.origin,
    output:
        CORPUS.filtered,
    params:
        settings=settings(1),
    log:
        L.log("filter_counts", "{corpus}"),
    benchmark:
        L.benchmark("filter_counts", "{corpus}")
    shell:
        stage(
            "filter.account",
            "--dropped {input.dropped:q} --origin {input.origin:q} --summary {output:q}",
        )


rule overlap:
    """Count a test set's lines in the training data: it may have come after the filtering."""
    input:
        test=L.test("{test}"),
        origin=L.corpus(TRAIN).origin,
        shards=shards(TRAIN, "text"),
    output:
        L.overlap("{test}"),
    params:
        settings=settings(1, lambda w: {"held_out": ENTRY.filter.held_out}),
    log:
        L.log("overlap", "{test}"),
    benchmark:
        L.benchmark("overlap", "{test}")
    resources:
        **MACHINE.needs("overlap"),
    shell:
        stage(
            "filter.overlap",
            "--test {input.test:q} --origin {input.origin:q} --shards {input.shards:q}"
            " --result {output:q}",
        )


rule tokenise:
    """Tokenise one shard of a raw or distilled corpus."""
    input:
        CORPUS.shard("text", "{shard}"),
    output:
        tokens=CORPUS.shard("tokens", "{shard}"),
        counts=CORPUS.shard("counts", "{shard}"),
    params:
        settings=settings(1, lambda w: {"languages": LANGUAGES}),
    log:
        L.log("tokenise", "{corpus}", "{shard}"),
    benchmark:
        L.benchmark("tokenise", "{corpus}", "{shard}")
    resources:
        **MACHINE.needs("tokenise"),
    shell:
        stage(
            "encode.tokenise", "--text {input:q} --tokens {output.tokens:q} --counts {output.counts:q}"
        )


rule bpe:
    """Learn joint BPE codes, or take the user's, and list the vocabulary."""
    input:
        counts=shards(TRAIN, "counts"),
        filtered=L.corpus(TRAIN).filtered,
        codes=STUDY.codes or [],
    output:
        codes=L.data / CODES,
        vocabulary=L.data / VOCABULARY,
    params:
        settings=settings(
            1,
            lambda w: {"merges": ENTRY.bpe.merges, "codes": STUDY.codes, "languages": LANGUAGES},
            lambda w: [STUDY.codes] if STUDY.codes else [],
        ),
    log:
        L.log("bpe"),
    benchmark:
        L.benchmark("bpe")
    resources:
        **MACHINE.needs("bpe"),
    shell:
        stage(
            "encode.bpe",
            "--counts {input.counts:q} --codes {output.codes:q} --vocabulary {output.vocabulary:q}",
        )


rule encode:
    """Turn one shard's tokens into ids."""
    input:
        tokens=CORPUS.shard("tokens", "{shard}"),
        codes=L.data / CODES,
        vocabulary=L.data / VOCABULARY,
    output:
        directory(CORPUS.shard("ids", "{shard}")),
    params:
        settings=settings(1),
    log:
        L.log("encode", "{corpus}", "{shard}"),
    benchmark:
        L.benchmark("encode", "{corpus}", "{shard}")
    resources:
        **MACHINE.needs("encode"),
    shell:
        stage("encode.encode", "--tokens {input.tokens:q} --codes {input.codes:q} --ids {output:q}")


rule corpus:
    """Count and hash a corpus's ids."""
    input:
        ids=shards("{corpus}", "ids"),
        filtered=lambda w: L.corpus(w.corpus).filtered if w.corpus in STUDY.corpora else [],
    output:
        CORPUS.summary,
    params:
        settings=settings(1),
    log:
        L.log("corpus", "{corpus}"),
    benchmark:
        L.benchmark("corpus", "{corpus}")
    resources:
        **MACHINE.needs("corpus"),
    shell:
        stage("encode.summarise", "--ids {input.ids:q} --summary {output:q}")


rule shortlist:
    """Learn which target pieces each source piece suggests."""
    input:
        ids=shards(TRAIN, "ids"),
        codes=L.data / CODES,
        vocabulary=L.data / VOCABULARY,
    output:
        L.shortlist,
    params:
        settings=settings(1, lambda w: {"count": ENTRY.inference.shortlist or USUAL_COUNT}),
    log:
        L.log("shortlist"),
    benchmark:
        L.benchmark("shortlist")
    resources:
        **MACHINE.needs("shortlist"),
    shell:
        stage("encode.shortlist", "--ids {input.ids:q} --codes {input.codes:q} --lexicon {output:q}")
