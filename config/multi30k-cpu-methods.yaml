# Every method on Multi30k De-En at one budget, small enough for an hour of one core.
name: multi30k-cpu-methods
source: de
target: en
train: {download: multi30k-de-en/train}
valid: {download: multi30k-de-en/valid}
tests:
  test2016: {download: multi30k-de-en/test2016}
bpe: {merges: 2000}
# Two epochs are too few to overfit, so there is no dropout.
model: {encoder_layers: 2, decoder_layers: 2, dim: 64, ffn: 256, heads: 4, dropout: 0.0}
training: {updates: 500, batch_tokens: 2048, validate_every: 250}
threads: 1
shards: 1
speed: {sentences: 32, runs: 3}
systems:
  at: {method: at}
  at-greedy: {weights_from: at, decode: {beam: 1}, distil: {beam: 1}}
  at-1-kd: {method: at, distil_from: at, model: {decoder_layers: 1}, decode: {beam: 1}}
  # One pass.
  nat: {method: nat}
  nat-kd: {method: nat, distil_from: at}
  nat-kd-merged: {weights_from: nat-kd, decode: {length_beam: 1, merge_repeats: true}}  # as ARF decodes
  fertility-kd: {method: fertility, distil_from: at}
  glat-kd: {method: glat, distil_from: at}
  nat-dslp-kd: {method: nat, distil_from: at, options: {dslp: true}}
  crf-kd: {method: crf, distil_from: at, options: {choices: 16}, decode: {length_beam: 1}}
  ctc-kd: {method: ctc, distil_from: at}
  dat-kd: &dat {method: dat, distil_from: at, options: {upsample: 2, link_heads: 4}}
  dat-star-kd: {<<: *dat, method: dat_star}
  arf-kd: {method: arf, distil_from: at, parents: {prefix: at-1-kd}, options: {k: 5}}
  # Several passes.
  cmlm-kd: {method: cmlm, distil_from: at}
  cmlmc-kd: {method: cmlmc, distil_from: at}
  diffusion-kd: {method: diffusion, distil_from: at, options: {coupled: false, weighted: false}}
  iterative-kd: {method: iterative, distil_from: at, options: {passes: 2, sampled: false}}
  levenshtein-kd:
    {method: levenshtein, distil_from: at, options: {length_weight: 0.1}, tune: {eos_penalty: [0, 1]}}
  insertion-kd: {method: insertion, distil_from: at, tune: {eos_penalty: [2, 3, 4, 5]}}
  blocks-kd: {method: blocks, distil_from: at}
  # Fine-tuned for 100 more updates. Each `-more` is its parent, tuned as long on its own loss.
  cmlm-kd-more:
    method: cmlm
    distil_from: at
    parents: {init: cmlm-kd}
    training: &more {updates: 100, batch_tokens: 2048, lr: 1e-3, warmup: 10, validate_every: 100}
    decode: {iterations: 1}  # one pass, as OaXE and MgMO
  oaxe-kd: {method: oaxe, distil_from: at, parents: {init: cmlm-kd}, training: *more}
  mgmo-kd:
    method: mgmo
    distil_from: at
    parents: {init: cmlm-kd}
    model: {dropout: 0.0}
    training: *more
    options: {length_window: 2}
  ctc-kd-more:
    method: ctc
    distil_from: at
    parents: {init: ctc-kd}
    training: *more
    options: {glance_start: 0.1}
  nmla-kd: {method: nmla, distil_from: at, parents: {init: ctc-kd}, training: *more}
  fa-dat-kd: {<<: *dat, method: fa_dat, parents: {init: dat-kd}, training: *more}
  # With the AT's help.
  fertility-kd-rerank: {method: rerank, parents: {draft: fertility-kd, judge: at}}
  verify-ctc: {method: verify, parents: {draft: ctc-kd, judge: at}}
  heads: {method: heads, parents: {judge: at}, distil_from: at-greedy, options: {pieces: 1024, ffn: 256}}
compare:
  - [oaxe-kd, cmlm-kd-more]
  - [mgmo-kd, cmlm-kd-more]
  - [nmla-kd, ctc-kd-more]
  - [cmlmc-kd, cmlm-kd]
  - [dat-star-kd, dat-kd]
  - [arf-kd, nat-kd-merged]
