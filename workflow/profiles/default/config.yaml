# Snakemake reads this on every run.
cores: all
# Its own lock outlives `kill -9` and covers every study in the folder; natlab holds its own.
nolock: true
rerun-incomplete: true
# One system that diverges does not stop the others.
keep-going: true
scheduler: greedy
