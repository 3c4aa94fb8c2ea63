# Two methods under the papers' recipe, to set against multi30k-cpu-modern.
name: multi30k-cpu-classic
preset: classic
source: de
target: en
train: {download: multi30k-de-en/train}
valid: {download: multi30k-de-en/valid}
tests:
  test2016: {download: multi30k-de-en/test2016}
bpe: {merges: 4000}
model: {encoder_layers: 3, decoder_layers: 3, dim: 128, ffn: 512, heads: 4, dropout: 0.1}
training:
  {updates: 2000, batch_tokens: 2048, lr: 3e-3, warmup: 300, schedule: linear, validate_every: 200}
threads: 1
speed: false
systems:
  at: {method: at}
  cmlm-kd: {method: cmlm, distil_from: at}
