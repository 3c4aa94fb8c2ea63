# The default study. Its languages are synthetic, so it needs no network and runs in minutes.
name: default
source: qaa
target: qab
train: {synthetic: 12000}
valid: {synthetic: 300}
tests:
  test: {synthetic: 1000}
filter: {language: false}  # no identifier knows invented languages
bpe: {merges: 1000}
model: {encoder_layers: 2, decoder_layers: 2, dim: 64, ffn: 256, heads: 4, dropout: 0.0}
training: {updates: 1000, batch_tokens: 1024, lr: 5e-3, warmup: 100, schedule: linear, validate_every: 100}
threads: 1
systems:
  at: {method: at}
  nat: {method: nat}
  nat-kd: {method: nat, distil_from: at}
