# Needs the extra `slurm`. Each rule states its own memory and time.
# Name your account and partition with: --default-resources slurm_account=NAME slurm_partition=NAME
executor: slurm
jobs: 16
latency-wait: 60
rerun-incomplete: true
