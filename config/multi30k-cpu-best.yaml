# The AT of multi30k-cpu-modern, trained for a quarter of an hour of one core without bf16, and a
# one-pass student of it, which takes three times as long.
name: multi30k-cpu-best
source: de
target: en
train: {download: multi30k-de-en/train}
valid: {download: multi30k-de-en/valid}
tests:
  test2016: {download: multi30k-de-en/test2016}
bpe: {merges: 4000}
model: {encoder_layers: 3, decoder_layers: 3, dim: 128, ffn: 512, heads: 4, dropout: 0.1}
training: {updates: 1650, batch_tokens: 2048, validate_every: 275}
threads: 1
speed: false
systems:
  at: {method: at, tune: {length_penalty: [1, 1.5]}}
  dat-kd: &dat {method: dat, distil_from: at, options: {upsample: 2, link_heads: 4}}
  fa-dat-kd:
    <<: *dat
    method: fa_dat
    parents: {init: dat-kd}
    training: {updates: 300, lr: 1e-3, warmup: 10, validate_every: 100}
    decode: {search: joint_viterbi}
    tune: {beta: [0.8, 1, 1.2]}
