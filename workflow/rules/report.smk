from natlab.publish.store import given_uri

SHOWN = fingerprint(PLAN.resolved())


rule report:
    """Write the report, with its tables as LaTeX and its plots as PDF."""
    input:
        [L.table(table) for table in PLAN.tables()],
        translations(PLAN.scored),
        [L.corpus(corpus).filtered for corpus in STUDY.corpora if STUDY.recipes],
        [L.overlap(test) for test in STUDY.tests if STUDY.recipes],
        [L.latest_sheet] if MQM and MQM.sample else [],
    output:
        page=L.report,
        export=directory(L.export),
    params:
        settings=settings(2, lambda w: {"study": SHOWN}),
    log:
        L.log("report"),
    benchmark:
        L.benchmark("report")
    shell:
        stage("publish.report", "--study {L.settings:q}")


rule publish:
    """Copy everything to MLflow."""
    input:
        L.report,
    output:
        L.published,
    params:
        # A hash, since the URI may hold a password.
        settings=settings(1, lambda w: {"to": fingerprint(given_uri(ENTRY.tracking_uri), SHOWN)}),
    log:
        L.log("publish"),
    benchmark:
        L.benchmark("publish")
    shell:
        stage("publish.publish", "--study {L.settings:q} --receipt {output:q}")
