"""The likelihood of the target under a CRF, against the paths through the likeliest tokens."""

import torch

from natlab.data.vocabulary import PAD
from natlab.networks.chained import Chained
from natlab.objectives.base import Batch, Objective, Terms
from natlab.objectives.filling import with_length
from natlab.ops.chain import first_path, log_partition
from natlab.ops.projection import smoothed_loss, token_log_probs
from natlab.ops.shapes import interior


class ChainLikelihood(Objective[Chained]):
    def __call__(self, network: Chained, batch: Batch) -> Terms:
        options, lengths, width = network.options, batch.lengths, batch.target.shape[1]
        memory, words = network.encode(batch.source), interior(lengths, width)
        inputs = network.inputs(batch.source, lengths[:, None], width)
        hidden = network.decoder.parallel(inputs, batch.target != PAD, memory)

        # The true token comes first. It takes its own place among the best, or else the last's.
        _, best = network.embedding.likeliest(hidden, words, options.choices, normalised=False)
        true = batch.target[..., None]
        tokens = torch.cat([true, best.where(best != true, best[..., -1:])[..., :-1]], -1)
        # These serve as well as logits: a position's normaliser is the same for every path.
        scores, mean = token_log_probs(hidden, network.embedding.weight, tokens, words)
        chain = network.chain(scores, tokens, lengths)
        paths = (log_partition(chain) - first_path(chain)) / (lengths - 2).clamp_min(1)

        plain = smoothed_loss(scores[..., 0], mean, batch.smoothing)
        terms = with_length(network, batch, memory, batch.token_mean(plain, words))
        terms["chain_loss"] = batch.sentence_mean(paths)
        extra = terms["chain_loss"] + (options.token_weight - 1) * terms["token_loss"]
        return terms | {"loss": terms["loss"] + extra}
