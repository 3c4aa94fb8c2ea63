"""Teacher forcing: predict each token from the true ones before it."""

from natlab.data.vocabulary import PAD
from natlab.networks.causal import Causal
from natlab.objectives.base import Batch, Objective, Terms


class NextToken(Objective[Causal]):
    has_likelihood = True

    def __call__(self, network: Causal, batch: Batch) -> Terms:
        hidden = network.forced(network.encode(batch.source), batch.target[:, :-1])
        target = batch.target[:, 1:]
        losses = network.embedding.cross_entropy(hidden, target, target != PAD, batch.smoothing)
        return {"loss": batch.token_mean(losses)}
