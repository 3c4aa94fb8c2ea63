# The best AT that one core trains in a quarter of an hour, and a one-pass student of it.
name: multi30k-cpu-best
source: de
target: en
train: {download: multi30k-de-en/train}
valid: {download: multi30k-de-en/valid}
tests:
  test2016: {download: multi30k-de-en/test2016}
bpe: {merges: 4000}
model: {encoder_layers: 4, decoder_layers: 3, dim: 128, ffn: 512, heads: 4, dropout: 0.2}
training: {updates: 4500, batch_tokens: 2048, validate_every: 500}
threads: 1
speed: false
systems:
  at: {method: at, tune: {length_penalty: [1, 1.5]}}
  ctc-kd:
    method: ctc
    distil_from: at
    parents: {init: at}
    model: {dropout: 0.1}
    training: {updates: 1500, validate_every: 250}
  ctc-kd-beam: {weights_from: ctc-kd, decode: {beam: 5}, tune: {length_penalty: [0, 1]}}
