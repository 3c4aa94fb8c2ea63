# ARF-NAT (doi:10.3233/JIFS-211105) on WMT14 En-De. See docs/studies.md.
name: wmt14-en-de
preset: classic
source: en
target: de
train: {download: wmt14-en-de/train}
valid: {download: wmt14-en-de/dev}
tests:
  newstest2014: {download: wmt14-en-de/test}
shards: 5
bpe: {merges: 32000}
model: {norm: post, positions: learned, init: normal, dropout: 0.1}  # Transformer base
training: {updates: 300000, batch_tokens: 8192, accumulate: 8, lr: 5e-4, warmup: 10000, patience: 0}
systems:
  at:
    method: at
    model: &at-model {positions: sinusoidal, init: xavier}
    tune: {length_penalty: [0.6, 1.0, 1.4]}
  at-1-kd:
    {method: at, distil_from: at, model: {<<: *at-model, decoder_layers: 1}, decode: {beam: 1}}
  nat-kd:
    method: nat
    distil_from: at
    options: {inputs: soft_copy}
    decode: {length_beam: 1, merge_repeats: true}  # as ARF decodes
  fertility-kd: {method: fertility, distil_from: at, decode: {merge_repeats: true}}
  fertility-rescored:
    method: rerank
    parents: {draft: fertility-kd, judge: at}
    decode: {candidates: 100, weight: 1, repeat_penalty: 0}  # the AT alone chooses
  arf-weight: &arf
    {method: arf, distil_from: at, parents: {prefix: at-1-kd}, options: {k: 20, fusion: weight}}
  arf-merge: {<<: *arf, options: {k: 20, fusion: merge}}
  arf-atten: {<<: *arf, options: {k: 20, fusion: atten}}
compare:
  [[arf-weight, arf-merge], [arf-weight, arf-atten], [arf-weight, at-1-kd],
   [arf-weight, fertility-rescored]]
metrics: [bleu_moses, bleu, chrf]
