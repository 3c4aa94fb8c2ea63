# Li et al. (2024) on CoGnition En-Zh: compounds that training never saw. See docs/studies.md.
name: cognition
preset: classic
source: en
target: zh
train: {download: cognition-en-zh/train}
valid: {download: cognition-en-zh/valid}
tests:
  cg-test: {download: cognition-en-zh/cg-test}  # brings the files for CTER
  test: {download: cognition-en-zh/test}
shards: 1
bpe: {merges: 8000}
model: {ffn: 1024, heads: 4, dropout: 0.3, norm: post, positions: learned, init: normal}
training: {updates: 100000, batch_tokens: 4096, accumulate: 2, lr: 5e-4, warmup: 4000, patience: 0}
systems:
  at: {method: at, model: {positions: sinusoidal, init: xavier}}
  dat: &dat {method: dat, decode: {search: beam}}
  dat-star: {<<: *dat, method: dat_star}
compare: [[dat-star, dat]]
