# The default study: every method, on a synthetic language pair that needs no network.
name: default
source: qaa
target: qab
train: {synthetic: 12000}
valid: {synthetic: 300}
tests:
  test: {synthetic: 1000}
filter: {language: false}  # no identifier knows invented languages
bpe: {merges: 1000}
model: {encoder_layers: 2, decoder_layers: 2, dim: 64, ffn: 256, heads: 4, dropout: 0.0}
training:
  {updates: 1000, batch_tokens: 1024, lr: 5e-3, warmup: 100, schedule: linear, validate_every: 200}
threads: 1  # models this small gain more from running side by side
systems:
  at: {method: at}
  at-1: {method: at, model: {decoder_layers: 1}}
  nat: {method: nat}
  nat-kd: {method: nat, distil_from: at}
  glat: {method: glat}
  ctc: {method: ctc}
  dat: {method: dat, options: {upsample: 3, link_heads: 4}, decode: {save_graph: true}}
  dat-star: {method: dat_star, options: {upsample: 3, link_heads: 4}}
  cmlm: {method: cmlm}
  mgmo:
    method: mgmo
    parents: {init: cmlm}
    model: {dropout: 0.0}
    training: {updates: 200, lr: 5e-4, batch_tokens: 512, validate_every: 50}
    options: {length_window: 2}
  arf: {method: arf, parents: {prefix: at-1}, options: {k: 5}}
