rule dataset:
    input:
        configured_file,
    output:
        "data/{dataset}.nc",
    log:
        "logs/dataset/{dataset}.log",
    wildcard_constraints:
        dataset="|".join(NAMES),
    # The wake is the longest job and much depends on it, so it must not wait behind others.
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        mem_mb=wake_memory,
        runtime=10,
    params:
        settings=lambda wildcards: as_json(
            name=wildcards.dataset,
            quick=SETTINGS.quick,
            stand_in=is_stand_in(wildcards.dataset),
        ),
        code=lambda wildcards: stage_digest("dataset", f"datasets.{wildcards.dataset}"),
    shell:
        stage("dataset")


rule own_dataset:
    input:
        configured_file,
    output:
        "data/{dataset}.nc",
    log:
        "logs/dataset/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=wake_memory,
        runtime=10,
    params:
        settings=lambda wildcards: as_json(
            name=wildcards.dataset, reading=DATASETS[wildcards.dataset].reading
        ),
        code=lambda wildcards: stage_digest("own_dataset"),
    shell:
        stage("own_dataset")


ruleorder: dataset > own_dataset
