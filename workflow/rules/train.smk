def training_settings(wildcards):
    recipe = asdict(STUDY.recipes[wildcards.system])
    del recipe["corpus"], recipe["teacher"], recipe["training"]["checkpoint_seconds"]
    return recipe | {"parents": sorted(recipe["parents"]), "seed": ENTRY.seed}


def parent_models(wildcards):
    parents = STUDY.recipes[wildcards.system].parents
    return [L.system(parents[role]).model for role in sorted(parents)]


rule train:
    """Train one system, resume it, or find it in the store."""
    input:
        summary=lambda w: L.corpus(STUDY.recipes[w.system].corpus).summary,
        ids=lambda w: shards(STUDY.recipes[w.system].corpus, "ids"),
        codes=L.data / CODES,
        vocabulary=L.data / VOCABULARY,
        valid=L.valid,
        parents=parent_models,
    output:
        directory(SYSTEM.model),
    wildcard_constraints:
        system=one_of(STUDY.recipes),
    params:
        settings=settings(1, training_settings),
        journal=str(SYSTEM.journal),  # no output: Snakemake would delete it before each resume
    log:
        L.log("train", "{system}"),
    benchmark:
        L.benchmark("train", "{system}")
    threads: MACHINE.threads
    resources:
        gpu=MACHINE.gpu,
        checkpoint_seconds=lambda w: str(STUDY.recipes[w.system].training.checkpoint_seconds),
    shell:
        stage(
            "train.train",
            "--summary {input.summary:q} --ids {input.ids:q} --codes {input.codes:q}"
            " --valid {input.valid:q} --parents {input.parents:q} --store {L.store:q}"
            " --journal {params.journal:q} --model {output:q} --machine {MACHINE.json:q}"
            " --checkpoint-seconds {resources.checkpoint_seconds}",
        )
