rule topic:
    input:
        lambda wildcards: "data/cylinder.nc" if wildcards.topic == "wake_modes" else [],
    output:
        "results/sections/topic-{topic}.json",
    log:
        "logs/topic/{topic}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        settings=lambda wildcards: as_json(name=wildcards.topic, quick=SETTINGS.quick),
        code=lambda wildcards: stage_digest("topic", f"study.topics.{wildcards.topic}"),
    shell:
        stage("topic")


rule ordering:
    input:
        expand("data/{dataset}.nc", dataset=SHUFFLED),
    output:
        "results/sections/ordering.json",
    log:
        "logs/ordering.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        settings=lambda wildcards: as_json(
            keep={name: DATASETS[name].protocol.keep for name in SHUFFLED},
            seeds=SETTINGS.seeds(SHUFFLED[0]),
        ),
        code=lambda wildcards: stage_digest("ordering"),
    shell:
        stage("ordering")
