# Reproduce the Laplacian kernel DMD paper (arXiv:2505.06806). See docs/reproducing.md.


configfile: workflow.source_path("config/config.yaml")


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/experiments.smk"
include: "workflow/rules/topics.smk"
include: "workflow/rules/report.smk"


localrules:
    all,
    learned,


rule all:
    default_target: True
    input:
        expand("data/{dataset}.nc", dataset=DATASETS),
        rules.tables.output,
        report_sections,
        rules.report.output,


rule learned:
    input:
        LEARNED,
        rules.all.input,


onstart:
    announce_stand_ins()


onsuccess:
    announce_stand_ins()
