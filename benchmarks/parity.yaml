# natlab's side of `python -m benchmarks.parity`, which also takes fairseq's settings from here.
name: parity
preset: classic
source: de
target: en
train: {download: multi30k-de-en/train}
valid: {download: multi30k-de-en/valid}
tests:
  test2016: {download: multi30k-de-en/test2016}
bpe: {merges: 4000}
model: {encoder_layers: 3, decoder_layers: 3, dim: 128, ffn: 512, heads: 4, dropout: 0.1}
# One validation, at the end, so that both tools are scored on their last weights.
training:
  {updates: 1500, batch_tokens: 2048, lr: 3e-3, warmup: 300, schedule: linear, validate_every: 1000000}
device: cpu
threads: 1
speed: false
systems:
  cmlm: {method: cmlm}
  levenshtein: {method: levenshtein}
