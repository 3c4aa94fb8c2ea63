# How much sooner a drafting head gives greedy search's output, on Multi30k De-En. The AT has the
# size of a student for deployment, and is trained only briefly.
name: multi30k-heads
preset: classic
source: de
target: en
train: {download: multi30k-de-en/train}
valid: {download: multi30k-de-en/valid}
tests:
  test2016: {download: multi30k-de-en/test2016}
bpe: {merges: 32000} # more than this corpus has
model: {encoder_layers: 6, decoder_layers: 2, dim: 256, ffn: 1536, heads: 8, positions: rotary}
training: {batch_tokens: 2048, optimiser: muon, lr: 6e-3, warmup: 40, schedule: linear}
threads: 1
speed: false # benchmarks.drafting times both precisions
systems:
  at: {method: at, decode: {beam: 1}, distil: {beam: 1}, training: {updates: 220, validate_every: 220}}
  heads:
    method: heads
    parents: {judge: at}
    distil_from: at
    options: {pieces: 1024}
    training: {updates: 250, warmup: 20, lr: 1e-2}
