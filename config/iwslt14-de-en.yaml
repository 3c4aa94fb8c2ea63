# ARF-NAT (doi:10.3233/JIFS-211105) on IWSLT14 De-En, with its ablation and sweep. See docs/studies.md.
name: iwslt14-de-en
preset: classic
source: de
target: en
train: {download: iwslt14-de-en/train}
valid: {download: iwslt14-de-en/valid}
tests:
  test: {download: iwslt14-de-en/test}
text: {tokenised: true, lowercase: true}
shards: 1
bpe: {merges: 10000}
model:
  {encoder_layers: 5, decoder_layers: 5, dim: 256, ffn: 1024, heads: 4, dropout: 0.3,
   norm: post, positions: learned, init: normal}
training: {updates: 100000, batch_tokens: 8192, lr: 5e-4, warmup: 4000, patience: 0}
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

  # The input ablation. Its fourth cell, hidden states with the AT's, is arf-weight.
  embeddings-alone: {<<: *arf, options: {inputs: embeddings, k: 0}}
  hidden-alone: {<<: *arf, options: {inputs: hidden, k: 0}}
  arf-embeddings: {<<: *arf, options: {inputs: embeddings, k: 20}}
compare:
  [[arf-weight, arf-merge], [arf-weight, arf-atten], [arf-weight, at-1-kd],
   [arf-weight, fertility-rescored], [arf-weight, hidden-alone], [arf-embeddings, embeddings-alone]]
sweeps:
  k: {system: arf-weight, vary: options.k, values: [0, 5, 10, 15, 20, 25, 30], test: test}
  hidden: {system: arf-weight, vary: options.hidden_weight, values: [0, 0.1, 1]}
metrics: [bleu_moses_lc, chrf]
