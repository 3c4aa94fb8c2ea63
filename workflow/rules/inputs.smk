# Users' texts and models come in here.


rule test_set:
    """Check a test set and keep a clean copy."""
    input:
        lambda w: inputs_of(STUDY.part(w.test)),
    output:
        directory(L.test("{test}")),
    wildcard_constraints:
        test=one_of([*STUDY.tests, VALID]),
    params:
        settings=settings(
            1, lambda w: {"files": STUDY.part(w.test)}, lambda w: inputs_of(STUDY.part(w.test))
        ),
    log:
        L.log("test_set", "{test}"),
    benchmark:
        L.benchmark("test_set", "{test}")
    shell:
        stage("inputs.text_set", "--folder {output:q}")


use rule test_set as valid_set with:
    input:
        lambda w: inputs_of(STUDY.valid),
    output:
        directory(L.valid),
    params:
        settings=settings(1, lambda w: {"files": STUDY.valid}, lambda w: inputs_of(STUDY.valid)),
    log:
        L.log("valid_set"),
    benchmark:
        L.benchmark("valid_set")


rule noisy_set:
    """Corrupt a test set's sources, once for all systems."""
    input:
        lambda w: L.test(STUDY.clean(w.test)),
    output:
        directory(L.test("{test}")),
    wildcard_constraints:
        test=one_of(STUDY.noisy),
    params:
        settings=settings(
            1,
            lambda w: STUDY.noisy[w.test]
            | {"language": ENTRY.source, "rate": ENTRY.noise.rate, "seed": ENTRY.seed},
        ),
    log:
        L.log("noisy_set", "{test}"),
    benchmark:
        L.benchmark("noisy_set", "{test}")
    shell:
        stage("inputs.noisy_set", "--clean {input:q} --folder {output:q}")


rule import_outputs:
    """Take in someone else's translations."""
    input:
        file=lambda w: SYSTEMS[w.system].outputs[w.test].file,
        test=L.test("{test}"),
    output:
        SYSTEM.translation("{test}"),
    wildcard_constraints:
        system=one_of(name for name, system in SYSTEMS.items() if system.outputs),
    params:
        settings=settings(
            1,
            lambda w: asdict(SYSTEMS[w.system].outputs[w.test]) | {"language": ENTRY.target},
            lambda w: [SYSTEMS[w.system].outputs[w.test].file],
        ),
    log:
        L.log("import_outputs", "{system}", "{test}"),
    benchmark:
        L.benchmark("import_outputs", "{system}", "{test}")
    shell:
        stage("inputs.outputs", "--test {input.test:q} --text {output:q}")


def model_origin(name):
    return SYSTEMS[name].trained or str(L.system(SYSTEMS[name].weights_from).model)


def brought_model(wildcards):
    folder = SYSTEMS[wildcards.system].trained
    return sorted(filter(Path.is_file, Path(folder).glob("[!.]*"))) if folder else []


rule import_model:
    """Take in a finished model, from elsewhere or from another system."""
    input:
        lambda w: brought_model(w) or model_origin(w.system),
    output:
        directory(SYSTEM.model),
    wildcard_constraints:
        system=one_of(name for name, s in SYSTEMS.items() if s.trained or s.weights_from),
    params:
        settings=settings(1, lambda w: {"from": model_origin(w.system)}, brought_model),
    log:
        L.log("import_model", "{system}"),
    benchmark:
        L.benchmark("import_model", "{system}")
    shell:
        stage("inputs.model", "--folder {output:q}")
