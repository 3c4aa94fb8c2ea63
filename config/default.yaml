# The default study: the main methods, on a synthetic language pair that needs no network.
name: default
source: qaa
target: qab
train: {synthetic: 12000}
valid: {synthetic: 300}
tests:
  test: {synthetic: 1000}
  terse: {synthetic: 300, domain: terse}
  ornate: {synthetic: 300, domain: ornate}  # with more adjectives than training ever shows
filter: {language: false}  # no identifier knows invented languages
bpe: {merges: 1000}
model: {encoder_layers: 2, decoder_layers: 2, dim: 64, ffn: 256, heads: 4, dropout: 0.0}
training: {updates: 400, batch_tokens: 512, validate_every: 200}
shards: 1
threads: 1  # models this small gain more from running side by side
systems:
  at: {method: at}
  at-1: {method: at, model: {decoder_layers: 1}, decode: {beam: 1}}
  nat: {method: nat}
  nat-kd: {method: nat, distil_from: at}
  ctc: {method: ctc}
  dat:
    method: dat
    options: {upsample: 3, link_heads: 4}
    decode: {save_graph: true}
  cmlm: {method: cmlm}
compare: [[nat-kd, nat]]
lengths: {width: 3, last: 12}
domains: [test, terse, ornate]
noise: {kinds: [delete]}
speed: {sentences: 32, runs: 3}
