# Every method on Multi30k De-En, at the size of multi30k-cpu.
name: multi30k-cpu-all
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
speed: {sentences: 128, runs: 3}
systems:
  at: {method: at}
  at-greedy: {weights_from: at, decode: {beam: 1}}
  at-1-kd: {method: at, distil_from: at, model: {decoder_layers: 1}, decode: {beam: 1}}
  nat: {method: nat}
  nat-kd: {method: nat, distil_from: at}
  nat-kd-merged: {weights_from: nat-kd, decode: {length_beam: 1, merge_repeats: true}}  # as ARF decodes
  glat-kd: {method: glat, distil_from: at}
  ctc-kd: {method: ctc, distil_from: at}
  ctc-kd-beam: {weights_from: ctc-kd, decode: {beam: 5}, tune: {length_penalty: [0, 1]}}
  dat-kd: &dat
    method: dat
    distil_from: at
    options: {upsample: 3}
    training: {updates: 3000, batch_tokens: 1024, lr: 2e-3, beta2: 0.98, validate_every: 300}
  dat-kd-viterbi:
    {weights_from: dat-kd, decode: {search: joint_viterbi}, tune: {beta: [0.8, 1.0, 1.2, 1.5]}}
  dat-kd-beam: {weights_from: dat-kd, decode: {search: beam}}
  dat-star-kd: {<<: *dat, method: dat_star}
  cmlm-kd: {method: cmlm, distil_from: at}
  cmlm-kd-one-pass: {weights_from: cmlm-kd, decode: {iterations: 1}}
  mgmo-kd:
    method: mgmo
    distil_from: at
    parents: {init: cmlm-kd}
    training: {updates: 1200, lr: 4e-4, warmup: 50, schedule: linear, validate_every: 150}
    options: {length_window: 2}
  arf-kd: {method: arf, distil_from: at, parents: {prefix: at-1-kd}, options: {k: 5}}
compare: [[arf-kd, at-1-kd], [arf-kd, nat-kd-merged]]
