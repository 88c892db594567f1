rule tables:
    input:
        paper=expand(rules.readings.output.rows, dataset=DATASETS),
        heldout=expand(rules.heldout.output.rows, dataset=DATASETS),
    output:
        ewe="results/tables/ewe.csv",
        markdown="results/tables/ewe.md",
        heldout="results/tables/heldout.csv",
        claims="results/tables/claims.csv",
    log:
        "logs/tables.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=400,
        runtime=5,
    params:
        settings=lambda wildcards: as_json(),
        code=lambda wildcards: stage_digest("tables"),
    shell:
        stage("tables")


rule heldout_figure:
    input:
        rules.tables.output.heldout,
    output:
        "results/sections/heldout.json",
    log:
        "logs/heldout_figure.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=400,
        runtime=5,
    params:
        settings=lambda wildcards: as_json(),
        code=lambda wildcards: stage_digest("heldout_figure"),
    shell:
        stage("heldout_figure")


rule report:
    input:
        ewe=rules.tables.output.ewe,
        heldout=rules.tables.output.heldout,
        claims=rules.tables.output.claims,
        sections=report_sections,
    output:
        page="results/report.html",
        config="results/config.yaml",
    log:
        "logs/report.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=400,
        runtime=5,
    params:
        settings=lambda wildcards: as_json(config=SETTINGS),
        code=lambda wildcards: stage_digest("report"),
    shell:
        stage("report")
