# Li et al. (2024) on WMT16 En-Ro: every system, raw and distilled. See docs/studies.md.
name: wmt16-en-ro
preset: classic
source: en
target: ro
train: {download: wmt16-en-ro/train}
valid: {download: wmt16-en-ro/dev}
tests:
  newstest2016: {download: wmt16-en-ro/test}
text: {comma_below: true}  # Europarl writes ş and ţ, and the references ș and ț
shards: 1
bpe: {merges: 32000}
model: {norm: post, positions: learned, init: normal, dropout: 0.3}  # Transformer base
training: {updates: 300000, batch_tokens: 8192, accumulate: 4, lr: 5e-4, warmup: 10000, patience: 0}
systems:
  at: &at
    method: at
    model: &at-model {positions: sinusoidal, init: xavier}
    tune: {length_penalty: [0.6, 1.0, 1.4]}
  nat: {method: nat}
  cmlm: {method: cmlm}
  mgmo: &mgmo
    {method: mgmo, parents: {init: cmlm}, training: {updates: 10000, batch_tokens: 256}}
  ctc: &ctc {method: ctc, decode: {beam: 5}}
  dat: &dat
    method: dat
    training: {batch_tokens: 4096, accumulate: 16}
    decode: {search: beam}

  at-kd: &at-kd {<<: *at, distil_from: at}
  nat-kd: {method: nat, distil_from: at}
  cmlm-kd: {method: cmlm, distil_from: at}
  mgmo-kd: {<<: *mgmo, distil_from: at, parents: {init: cmlm-kd}}
  ctc-kd: {<<: *ctc, distil_from: at}
  dat-kd: {<<: *dat, distil_from: at}
  dat-star-kd: {<<: *dat, method: dat_star, distil_from: at}
  at-11-1-kd: {<<: *at-kd, model: {<<: *at-model, encoder_layers: 11, decoder_layers: 1}}
  at-10-2-kd: {<<: *at-kd, model: {<<: *at-model, encoder_layers: 10, decoder_layers: 2}}

  at-kd-greedy: {weights_from: at-kd, decode: {beam: 1}}
  dat-kd-beam-5: {weights_from: dat-kd, decode: {search: beam, beam: 5}}
  dat-kd-lookahead: {weights_from: dat-kd, decode: {search: lookahead, save_graph: true}}
  dat-kd-viterbi:
    {weights_from: dat-kd, decode: {search: joint_viterbi}, tune: {beta: [0.8, 1.0, 1.2, 1.5]}}
baseline: at-kd
compare: [[nat, at], [cmlm, at], [mgmo, at], [ctc, at], [dat, at], [dat-star-kd, dat-kd]]
metrics: [bleu_moses, bleu, chrf, comet, bleurt]  # for GEMBA add gemba, and gemba: {model: NAME}
