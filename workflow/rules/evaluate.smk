TRANSLATED = [(system, test) for system in SYSTEMS for test in STUDY.tests_of(system)]


rule score:
    """Score one system's translation of one test set."""
    input:
        text=SYSTEM.translation("{test}"),
        details=lambda w: [L.system(w.system).details(w.test)] if w.system in WITH_MODEL else [],
        test=L.test("{test}"),
    output:
        SYSTEM.result("score", "{test}"),
    params:
        settings=settings(1, lambda w: {"metrics": ENTRY.metrics, "languages": LANGUAGES}),
    log:
        L.log("score", "{system}", "{test}"),
    benchmark:
        L.benchmark("score", "{system}", "{test}")
    shell:
        stage(
            "evaluate.score",
            "--test {input.test:q} --text {input.text:q} --details {input.details:q}"
            " --result {output:q}",
        )


rule scores:
    """Gather every score in one table."""
    input:
        [L.system(system).result("score", test) for system, test in TRANSLATED],
    output:
        L.scores,
    params:
        settings=settings(1, lambda w: {"results": TRANSLATED}),
    log:
        L.log("scores"),
    benchmark:
        L.benchmark("scores")
    shell:
        stage("evaluate.table", "--results {input:q} --scores {output:q}")
