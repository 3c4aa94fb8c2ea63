# Four methods under the modern preset, in a quarter of the updates of multi30k-cpu-classic.
name: multi30k-cpu-modern
source: de
target: en
train: {download: multi30k-de-en/train}
valid: {download: multi30k-de-en/valid}
tests:
  test2016: {download: multi30k-de-en/test2016}
bpe: {merges: 4000}
# Two epochs are too few to overfit, so there is no dropout.
model: {encoder_layers: 3, decoder_layers: 3, dim: 128, ffn: 512, heads: 4, dropout: 0.0}
training: {updates: 500, batch_tokens: 2048, validate_every: 125}
threads: 1
speed: false
systems:
  at: {method: at}
  ctc-kd: {method: ctc, distil_from: at}
  cmlm-kd: {method: cmlm, distil_from: at}
  dat-kd: {method: dat, distil_from: at, options: {upsample: 3}}
