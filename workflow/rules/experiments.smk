rule readings:
    input:
        "data/{dataset}.nc",
    output:
        rows="results/parts/{dataset}/ewe.csv",
        estimates="results/parts/{dataset}/estimates.nc",
        spectrum="results/parts/{dataset}/spectrum.csv",
    log:
        "logs/readings/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=wake_memory,
        runtime=10,
    params:
        settings=lambda wildcards: as_json(
            protocol=DATASETS[wildcards.dataset].protocol,
            thinning=DATASETS[wildcards.dataset].thinning,
            fitting=SETTINGS.fitting,
            seeds=SETTINGS.seeds(wildcards.dataset),
        ),
        code=lambda wildcards: stage_digest("readings"),
    shell:
        stage("readings")


rule heldout:
    input:
        "data/{dataset}.nc",
    output:
        rows="results/parts/{dataset}/heldout.csv",
    log:
        "logs/heldout/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=wake_memory,
        runtime=20,
    params:
        settings=lambda wildcards: as_json(
            hiding=DATASETS[wildcards.dataset].heldout,
            thinning=DATASETS[wildcards.dataset].thinning,
            sigma=SETTINGS.fitting.sigma,
            seeds=SETTINGS.mask_seeds(wildcards.dataset),
        ),
        code=lambda wildcards: stage_digest("heldout"),
    shell:
        stage("heldout")


rule figures:
    input:
        data="data/{dataset}.nc",
        estimates=rules.readings.output.estimates,
        spectrum=rules.readings.output.spectrum,
    output:
        "results/sections/dataset-{dataset}.json",
    log:
        "logs/figures/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=700,
        runtime=5,
    params:
        settings=lambda wildcards: as_json(
            protocol=DATASETS[wildcards.dataset].protocol
        ),
        code=lambda wildcards: stage_digest("figures"),
    shell:
        stage("figures")
