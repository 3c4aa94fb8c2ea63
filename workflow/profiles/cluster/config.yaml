# `snakemake --profile cluster`. Partitions, the account and the time limit are the study's `cluster`.
executor: slurm
jobs: 100
# For the small jobs, which stay on the login node.
local-cores: 2
# After a time limit, a lack of memory, pre-emption or a node's failure, and nothing else.
retries: 10
# A shared disk may show a file late.
latency-wait: 60
slurm-jobname-prefix: natlab
# A dry run has no executor, and this tells it where the jobs would go.
resources: [cluster=1]
