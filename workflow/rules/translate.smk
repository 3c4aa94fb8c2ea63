WITH_MODEL = [name for name, system in SYSTEMS.items() if not system.outputs]
SHORTLIST = [L.shortlist] if ENTRY.inference.shortlist else []


def decoding(system):
    return {"decode": SYSTEMS[system].decode, "precision": ENTRY.inference.precision}


def tuning(system):
    return [L.system(system).tuning] if SYSTEMS[system].tune else []


rule translate:
    """Translate one test set with one system."""
    input:
        model=SYSTEM.model,
        tuning=lambda w: tuning(w.system),
        shortlist=SHORTLIST,
        test=L.test("{test}"),
    output:
        text=SYSTEM.translation("{test}"),
        details=SYSTEM.details("{test}"),
        result=SYSTEM.result("details", "{test}"),
    wildcard_constraints:
        system=one_of(WITH_MODEL),
    params:
        settings=settings(2, lambda w: decoding(w.system) | {"system": w.system, "test": w.test}),
    log:
        L.log("translate", "{system}", "{test}"),
    threads: model_threads
    resources:
        **model_needs("translate"),
    shell:
        stage(
            "translate.translate",
            "--model {input.model:q} --tuning {input.tuning:q} --test {input.test:q}"
            " --text {output.text:q} --details {output.details:q} --result {output.result:q}"
            " --shortlist {input.shortlist:q} --machine {MACHINE.json:q}",
        )


rule tune:
    """Choose a system's search options on the validation set."""
    input:
        model=SYSTEM.model,
        shortlist=SHORTLIST,
        valid=L.valid,
    output:
        SYSTEM.tuning,
    params:
        settings=settings(2, lambda w: decoding(w.system) | {"tune": SYSTEMS[w.system].tune}),
    log:
        L.log("tune", "{system}"),
    threads: model_threads
    resources:
        **model_needs("tune"),
    shell:
        stage(
            "translate.tune",
            "--model {input.model:q} --valid {input.valid:q} --tuning {output:q}"
            " --shortlist {input.shortlist:q} --machine {MACHINE.json:q}",
        )


rule distil:
    """Translate one shard of the filtered corpus with a teacher."""
    input:
        model=SYSTEM.model,
        shard=L.corpus(TRAIN).shard("text", "{shard}"),
    output:
        L.corpus(distilled_corpus("{system}")).shard("text", "{shard}"),
    wildcard_constraints:
        system=one_of(STUDY.teachers),
    params:
        settings=settings(1, lambda w: decoding(w.system) | {"decode": STUDY.teachers[w.system]}),
    log:
        L.log("distil", "{system}", "{shard}"),
    benchmark:
        L.benchmark("distil", "{system}", "{shard}")
    threads: model_threads
    resources:
        **model_needs("distil"),
    shell:
        stage(
            "translate.distil",
            "--model {input.model:q} --shard {input.shard:q} --store {L.store:q}"
            " --pairs {output:q} --machine {MACHINE.json:q}",
        )


rule merge_distilled:
    """Join a teacher's shards, in order, into a corpus that other studies and tools can take."""
    input:
        shards(distilled_corpus("{system}"), "text"),
    output:
        directory(L.distilled("{system}")),
    params:
        settings=settings(1),
    log:
        L.log("merge_distilled", "{system}"),
    benchmark:
        L.benchmark("merge_distilled", "{system}")
    resources:
        **MACHINE.needs("merge_distilled"),
    shell:
        stage("translate.merge", "--shards {input:q} --folder {output:q}")
