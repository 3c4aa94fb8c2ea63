# Every method on Multi30k De-En, raw and distilled, at GPU size.
name: multi30k
source: de
target: en
train: {download: multi30k-de-en/train}
valid: {download: multi30k-de-en/valid}
tests:
  test2016: {download: multi30k-de-en/test2016}
bpe: {merges: 8000}
model: {encoder_layers: 4, decoder_layers: 4, dim: 256, ffn: 1024, heads: 4, dropout: 0.3}
training: {updates: 4000, batch_tokens: 8192}
jobs_per_gpu: 4  # on a card of 40 GB or more; two on 24 GB, and one on 16
systems:
  at: {method: at}
  at-greedy: {weights_from: at, decode: {beam: 1}, distil: {beam: 1}}
  at-7-1: {method: at, model: {encoder_layers: 7, decoder_layers: 1}}
  at-1: {method: at, model: {decoder_layers: 1}, decode: {beam: 1}}
  nat: {method: nat}
  glat: {method: glat}
  ctc: {method: ctc}
  dat: &dat
    method: dat
    options: {upsample: 6}
    model: {dropout: 0.1}
    training: {batch_tokens: 4096}
  dat-viterbi: &viterbi
    {weights_from: dat, decode: {search: joint_viterbi}, tune: {beta: [0.8, 1.0, 1.2, 1.5]}}
  dat-star: {<<: *dat, method: dat_star}
  cmlm: {method: cmlm}
  mgmo: &mgmo
    {method: mgmo, parents: {init: cmlm}, training: {updates: 2000, lr: 5e-5, schedule: linear}}
  arf: {method: arf, parents: {prefix: at-1}, options: {k: 5}}

  at-kd: {method: at, distil_from: at}
  at-1-kd: {method: at, distil_from: at, model: {decoder_layers: 1}, decode: {beam: 1}}
  nat-kd: {method: nat, distil_from: at}
  nat-kd-merged: {weights_from: nat-kd, decode: {length_beam: 1, merge_repeats: true}}  # as ARF decodes
  glat-kd: {method: glat, distil_from: at}
  ctc-kd: {method: ctc, distil_from: at}
  dat-kd: {<<: *dat, distil_from: at}
  dat-kd-viterbi: {<<: *viterbi, weights_from: dat-kd}
  dat-star-kd: {<<: *dat, method: dat_star, distil_from: at}
  cmlm-kd: {method: cmlm, distil_from: at}
  mgmo-kd: {<<: *mgmo, distil_from: at, parents: {init: cmlm-kd}}
  arf-kd: {method: arf, distil_from: at, parents: {prefix: at-1-kd}, options: {k: 5}}

  dat-kd-no-repeats:
    weights_from: dat-kd
    decode: {search: beam, repeat_penalty: 2}
    tune: {length_penalty: [1.1, 1.4]}
  dat-kd-rerank:
    {method: rerank, parents: {draft: dat-kd, judge: at}, tune: {length_penalty: [1.0, 1.5]}}
  fa-dat-kd:
    <<: *dat
    method: fa_dat
    distil_from: at
    parents: {init: dat-kd}
    training: {updates: 1000, warmup: 100}
  dat-draft: {<<: *dat, distil_from: at-greedy}
  verify: {method: verify, parents: {draft: dat-draft, judge: at}}
  verify-relaxed: {weights_from: verify, decode: {top: 3}}
compare:
  [[nat-kd, nat], [fa-dat-kd, dat-kd], [dat-star-kd, dat-kd], [arf-kd, at-1-kd], [arf-kd, nat-kd-merged]]
speed: {sentences: 256}
