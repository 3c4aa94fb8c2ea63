# Snakemake reads this on every run.
cores: all
# Its own lock outlives `kill -9` and covers every study in the folder; natlab holds its own.
nolock: true
# natlab's receipts say what is out of date, so Snakemake's own records must have no say.
rerun-triggers: [mtime]
ignore-incomplete: true
drop-metadata: true
# One system that diverges does not stop the others.
keep-going: true
scheduler: greedy
