# Multi30k De-En at GPU size.
name: multi30k
source: de
target: en
train: {download: multi30k-de-en/train}
valid: {download: multi30k-de-en/valid}
tests:
  test2016: {download: multi30k-de-en/test2016}
bpe: {merges: 8000}
model: {encoder_layers: 4, decoder_layers: 4, dim: 256, ffn: 1024, heads: 4, dropout: 0.3}
training: {updates: 4000, batch_tokens: 8192, lr: 1e-3, warmup: 800}
jobs_per_gpu: 4
systems:
  at: {method: at}
  nat: {method: nat}
  nat-kd: {method: nat, distil_from: at}
