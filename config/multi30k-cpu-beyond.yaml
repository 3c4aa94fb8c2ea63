# natlab's own methods on Multi30k De-En: the models of multi30k-cpu-all, trained for longer.
name: multi30k-cpu-beyond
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
  {updates: 3000, batch_tokens: 2048, lr: 3e-3, warmup: 300, schedule: linear, validate_every: 300}
threads: 1
speed: {sentences: 100, runs: 2}
systems:
  at: {method: at}
  at-greedy: {weights_from: at, decode: {beam: 1}, distil: {beam: 1}}
  ctc-kd: {method: ctc, distil_from: at}
  dat-kd: &dat
    method: dat
    distil_from: at
    options: {upsample: 3}
    training: {updates: 6000, batch_tokens: 1024, lr: 2e-3, beta2: 0.98, validate_every: 600}
  dat-kd-beam: {weights_from: dat-kd, decode: {search: beam, length_penalty: 1.4}}
  dat-kd-no-repeats:
    {weights_from: dat-kd, decode: {search: beam, repeat_penalty: 2, length_penalty: 1.4}}
  dat-kd-rerank:
    {method: rerank, parents: {draft: dat-kd, judge: at}, decode: &rerank {beam: 20, length_penalty: 1.5}}
  fa-dat-kd:
    <<: *dat
    method: fa_dat
    parents: {init: dat-kd}
    training: {updates: 600, batch_tokens: 1024, lr: 2e-4, warmup: 50, beta2: 0.98, validate_every: 150}
  fa-dat-kd-rerank: {method: rerank, parents: {draft: fa-dat-kd, judge: at}, decode: *rerank}
  ctc-draft: {method: ctc, distil_from: at-greedy, parents: {init: at}}
  verify-dat: {method: verify, parents: {draft: dat-kd, judge: at}}
  verify-ctc: {method: verify, parents: {draft: ctc-draft, judge: at}}
  verify-ctc-relaxed: {weights_from: verify-ctc, decode: {top: 3}}
compare:
  - [fa-dat-kd, dat-kd]
  - [dat-kd-no-repeats, dat-kd-beam]
  - [dat-kd-rerank, dat-kd-no-repeats]
  - [verify-ctc-relaxed, at-greedy]
