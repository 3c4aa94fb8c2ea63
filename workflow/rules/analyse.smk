# From measurements to tables.

from natlab.data.parts import is_bare

SHOWN_TESTS = [*STUDY.tests, *STUDY.noisy]
# Without a source or a reference, nothing shows that two outputs' lines pair up.
PAIRED = [test for test in SHOWN_TESTS if not is_bare(STUDY.part(test))]
MEASURED = PLAN.results(PLAN.scored)
CORPORA = list(dict.fromkeys([TRAIN, *(recipe.corpus for recipe in STUDY.recipes.values())]))
BY_LENGTH = {
    "tests": list(STUDY.tests),
    "systems": STUDY.listed,
    "lengths": asdict(ENTRY.lengths),
    "languages": LANGUAGES,
}


def measured_on(tests):
    return PLAN.results([pair for pair in PLAN.translated if pair[1] in tests])


rule scores:
    """Gather every score."""
    input:
        results=MEASURED,
    output:
        L.table("scores"),
    params:
        settings=settings(1, lambda w: {"translated": PLAN.scored}),
    log:
        L.log("scores"),
    benchmark:
        L.benchmark("scores")
    shell:
        stage("analyse.scores", "--results {input.results:q} --table {output:q}")


rule significance:
    """Paired bootstrap for every metric, against the baseline and for the pairs under `compare`."""
    input:
        results=MEASURED,
    output:
        L.table("significance"),
    params:
        settings=settings(
            1, lambda w: {"pairs": PLAN.compared, "tests": PAIRED, "seed": ENTRY.seed}
        ),
    log:
        L.log("significance"),
    benchmark:
        L.benchmark("significance")
    shell:
        stage("analyse.significance", "--results {input.results:q} --table {output:q}")


rule seeds:
    """Each score's mean and spread over the seeds, and each gap against that noise."""
    input:
        results=MEASURED,
    output:
        table=L.table("seeds"),
        gaps=L.table("seed_gaps"),
    params:
        settings=settings(
            1, lambda w: {"systems": STUDY.listed, "twins": STUDY.twins, "pairs": PLAN.compared}
        ),
    log:
        L.log("seeds"),
    benchmark:
        L.benchmark("seeds")
    shell:
        stage(
            "analyse.seeds",
            "--results {input.results:q} --table {output.table:q} --gaps {output.gaps:q}",
        )


rule repetition_table:
    """Set each system's repetition beside the reference's own."""
    input:
        results=[L.system(s).result("repetition", test) for s, test in PLAN.translated],
        tests=[L.test(test) for test in SHOWN_TESTS],
    output:
        L.table("repetition"),
    params:
        settings=settings(1, lambda w: {"tests": SHOWN_TESTS, "languages": LANGUAGES}),
    log:
        L.log("repetition_table"),
    benchmark:
        L.benchmark("repetition_table")
    shell:
        stage(
            "analyse.repetition",
            "--results {input.results:q} --tests {input.tests:q} --table {output:q}",
        )


rule lengths:
    """Every metric by source and by reference length."""
    input:
        results=measured_on(STUDY.tests),
        tests=[L.test(test) for test in STUDY.tests],
    output:
        L.table("lengths"),
    params:
        settings=settings(1, lambda w: BY_LENGTH),
    log:
        L.log("lengths"),
    benchmark:
        L.benchmark("lengths")
    shell:
        stage(
            "analyse.lengths",
            "--results {input.results:q} --tests {input.tests:q} --table {output:q}",
        )


rule length_distribution:
    """Each training corpus's lengths, in pieces."""
    input:
        ids=[shard for corpus in CORPORA for shard in shards(corpus, "ids")],
    output:
        L.table("length_distribution"),
    params:
        settings=settings(1, lambda w: {"corpora": CORPORA}),
    log:
        L.log("length_distribution"),
    benchmark:
        L.benchmark("length_distribution")
    resources:
        **MACHINE.needs("length_distribution"),
    shell:
        stage("analyse.length_distribution", "--ids {input.ids:q} --table {output:q}")


rule domains:
    """Every metric by domain, with the mean."""
    input:
        results=measured_on(ENTRY.domains),
    output:
        L.table("domains"),
    params:
        settings=settings(1, lambda w: {"domains": ENTRY.domains, "systems": STUDY.listed}),
    log:
        L.log("domains"),
    benchmark:
        L.benchmark("domains")
    shell:
        stage("analyse.domains", "--results {input.results:q} --table {output:q}")


rule noise:
    """What each kind of noise costs."""
    input:
        results=MEASURED,
    output:
        L.table("noise"),
    params:
        settings=settings(1, lambda w: {"noisy": STUDY.noisy, "systems": STUDY.listed}),
    log:
        L.log("noise"),
    benchmark:
        L.benchmark("noise")
    shell:
        stage("analyse.noise", "--results {input.results:q} --table {output:q}")


rule health:
    """Look for faults in the translation files."""
    input:
        tests=[L.test(test) for test in SHOWN_TESTS],
        texts=translations(PLAN.translated),
    output:
        L.table("health"),
    params:
        settings=settings(1, lambda w: {"tests": SHOWN_TESTS, "translated": PLAN.translated}),
    log:
        L.log("health"),
    benchmark:
        L.benchmark("health")
    shell:
        stage(
            "analyse.health",
            "--tests {input.tests:q} --texts {input.texts:q} --table {output:q}",
        )


def speed_table_settings(wildcards):
    return {
        "timed": PLAN.timed(),
        "against_baseline": PLAN.anchor() == STUDY.baseline,
        "autoregressive": [name for name, system in SYSTEMS.items() if system.autoregressive],
        "metric": PLAN.metrics[0],
        "twins": STUDY.twins,
    }


rule speed_table:
    """Gather the timings, with speed-ups over the baseline and over the fastest AT as good."""
    input:
        timings=[L.system(system).timing(test) for system, test in PLAN.timed()],
        results=PLAN.results(PLAN.scored + PLAN.swept),
    output:
        L.table("speed"),
    params:
        settings=settings(2, speed_table_settings),
    log:
        L.log("speed_table"),
    benchmark:
        L.benchmark("speed_table")
    shell:
        stage(
            "speed.compare",
            "--timings {input.timings:q} --results {input.results:q} --table {output:q}",
        )


rule sweeps:
    """Quality and speed at each point of each sweep."""
    input:
        results=PLAN.results(PLAN.swept),
        timings=[L.table("speed")] if STUDY.speed else [],
    output:
        L.table("sweeps"),
    params:
        settings=settings(1, lambda w: {"sweeps": STUDY.sweeps}),
    log:
        L.log("sweeps"),
    benchmark:
        L.benchmark("sweeps")
    shell:
        stage(
            "analyse.sweeps",
            "--results {input.results:q} --timings {input.timings:q} --table {output:q}",
        )
