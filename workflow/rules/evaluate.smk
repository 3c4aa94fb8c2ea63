# Measuring translations. A trained system and someone's outputs are alike from here on.

from natlab.config.plan import SURFACE
from natlab.layout import SCORE_CACHE

NEURAL = canonical({"comet": asdict(ENTRY.comet), "bleurt": asdict(ENTRY.bleurt)})


def named(wildcards):
    return {"system": wildcards.system, "test": wildcards.test, "languages": LANGUAGES}


def translations(pairs):
    return [L.system(system).translation(test) for system, test in pairs]


rule score:
    """BLEU or chrF, for one system's translation of one test set."""
    input:
        text=SYSTEM.translation("{test}"),
        test=L.test("{test}"),
    output:
        SYSTEM.result("{metric}", "{test}"),
    wildcard_constraints:
        metric=one_of(SURFACE),
    params:
        settings=settings(1, lambda w: named(w) | {"metric": w.metric}),
    log:
        L.log("score", "{system}", "{test}", "{metric}"),
    shell:
        stage("evaluate.score", "--test {input.test:q} --text {input.text:q} --result {output:q}")


rule repetition:
    """Repeated words and n-grams."""
    input:
        SYSTEM.translation("{test}"),
    output:
        SYSTEM.result("repetition", "{test}"),
    params:
        settings=settings(1, named),
    log:
        L.log("repetition", "{system}", "{test}"),
    shell:
        stage("evaluate.repetition", "--text {input:q} --result {output:q}")


def cter_files(wildcards):
    return at_hand(STUDY.part(wildcards.test)["cter"].values())


rule cter:
    """CoGnition's compound translation error rate."""
    input:
        text=SYSTEM.translation("{test}"),
        files=cter_files,
    output:
        SYSTEM.result("cter", "{test}"),
    params:
        settings=settings(
            1,
            lambda w: named(w) | {"files": STUDY.part(w.test)["cter"]},
            cter_files,
        ),
    log:
        L.log("cter", "{system}", "{test}"),
    benchmark:
        L.benchmark("cter", "{system}", "{test}")
    shell:
        stage("evaluate.cter", "--text {input.text:q} --result {output:q}")


def judged(metric):
    """A judge sees the clean source even of a noisy test: that is the meaning to be kept."""
    return {
        "texts": translations(PLAN.judged(metric)),
        "tests": [L.test(STUDY.clean(test)) for _, test in PLAN.judged(metric)],
    }


def model_files(metric):
    folder = getattr(ENTRY, metric).model
    return sorted(filter(Path.is_file, Path(folder).expanduser().rglob("[!.]*"))) if folder else []


for metric in ("comet", "bleurt"):

    rule:
        name:
            metric
        input:
            **judged(metric),
            model=model_files(metric),
        output:
            L.result(metric),
        params:
            settings=settings(
                1,
                lambda w, metric=metric: {
                    "metric": metric,
                    "model": getattr(ENTRY, metric).model,
                    "translated": PLAN.judged(metric),
                },
                lambda w, metric=metric: model_files(metric),
            ),
        log:
            L.log(metric),
        benchmark:
            L.benchmark(metric)
        threads: model_threads
        resources:
            **model_needs(metric),
        shell:
            stage(
                "evaluate.neural",
                "--tests {input.tests:q} --texts {input.texts:q} --cache {SCORE_CACHE:q}"
                " --result {output:q} --options {NEURAL:q} --machine {MACHINE.json:q}",
            )


rule gemba:
    """Ask a language model to judge every translation that it has not judged before."""
    input:
        **judged("gemba"),
    output:
        L.result("gemba"),
    params:
        settings=settings(
            1,
            lambda w: {
                "metric": "gemba",
                "options": asdict(ENTRY.gemba),
                "source": ENTRY.source,
                "target": ENTRY.target,
                "translated": PLAN.judged("gemba"),
            },
        ),
    log:
        L.log("gemba"),
    benchmark:
        L.benchmark("gemba")
    shell:
        stage(
            "evaluate.gemba",
            "--tests {input.tests:q} --texts {input.texts:q} --cache {SCORE_CACHE:q}"
            " --result {output:q}",
        )


if MQM := STUDY.mqm:
    ANNOTATED = [system for system, test in PLAN.translated if test == MQM.test]

    rule mqm_sheet:
        """Write a blinded sample for annotators."""
        input:
            test=L.test(MQM.test),
            texts=translations((system, MQM.test) for system in MQM.systems),
        output:
            L.latest_sheet,
        params:
            settings=settings(
                1, lambda w: {"systems": MQM.systems, "sample": MQM.sample, "seed": ENTRY.seed}
            ),
        log:
            L.log("mqm_sheet"),
        benchmark:
            L.benchmark("mqm_sheet")
        shell:
            stage("mqm.sheet", "--test {input.test:q} --texts {input.texts:q} --latest {output:q}")

    rule mqm:
        """Score what the annotators sent back."""
        input:
            test=L.test(MQM.test),
            texts=translations((system, MQM.test) for system in ANNOTATED),
            annotations=MQM.annotations,
        output:
            result=L.result("mqm"),
            table=L.table("mqm"),
        params:
            settings=settings(
                1, lambda w: asdict(MQM) | {"systems": ANNOTATED}, lambda w: MQM.annotations
            ),
        log:
            L.log("mqm"),
        benchmark:
            L.benchmark("mqm")
        shell:
            stage(
                "mqm.score",
                "--test {input.test:q} --texts {input.texts:q}"
                " --result {output.result:q} --table {output.table:q}",
            )


def timing_settings(wildcards):
    method = {"threads": MACHINE.threads(), "gpu": MACHINE.gpu, "capture": ENTRY.capture}
    anchor = {"anchor": decoding(PLAN.anchor())}
    return decoding(wildcards.system) | asdict(STUDY.speed) | method | anchor


def anchors(wildcards):
    return [PLAN.anchor()] * (wildcards.system != PLAN.anchor())


rule speed:
    """Time one system, in turn with the baseline. Off a cluster it takes every core and card."""
    input:
        model=SYSTEM.model,
        tuning=lambda w: tuning(w.system),
        anchor=lambda w: [L.system(name).model for name in anchors(w)],
        anchor_tuning=lambda w: [file for name in anchors(w) for file in tuning(name)],
        shortlist=SHORTLIST,
        test=L.test("{test}"),
    output:
        SYSTEM.timing("{test}"),
    params:
        settings=settings(2, timing_settings),
    log:
        L.log("speed", "{system}", "{test}"),
    priority: -1  # last, when it keeps no training waiting
    threads: lambda w: MACHINE.threads() if MACHINE.on_cluster() else workflow.cores
    resources:
        **MACHINE.needs("speed", lambda w: MACHINE.places or MACHINE.gpu),
    shell:
        stage(
            "speed.measure",
            "--model {input.model:q} --tuning {input.tuning:q} --test {input.test:q}"
            " --anchor {input.anchor:q} --anchor-tuning {input.anchor_tuning:q}"
            " --shortlist {input.shortlist:q} --result {output:q} --machine {MACHINE.json:q}",
        )
