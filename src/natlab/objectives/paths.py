"""DAT's losses, over all the paths of its graph, with glancing on the likeliest."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.networks.graph import Graph
from natlab.objectives.base import Batch, Objective, Terms
from natlab.objectives.glancing import Glancing
from natlab.ops.dag import dag_alignment, dag_log_likelihood, force_emit
from natlab.ops.fuzzy import fuzzy_overlap
from natlab.ops.projection import token_log_probs
from natlab.ops.select import lowest
from natlab.ops.shapes import interior
from natlab.parts.transformer import Memory


@dataclass(frozen=True, kw_only=True)
class PathOptions(Glancing):
    force_emit: bool = True  # a revealed token must come from the vertex that was shown it


class AllPaths(Objective[Graph]):
    """The target's likelihood."""

    has_likelihood = True

    def scheduled(self, network: Graph) -> bool:
        return network.options.glances

    @torch.no_grad()
    def glance(
        self, network: Graph, batch: Batch, inputs: Tensor, memory: Memory
    ) -> tuple[Tensor, Tensor]:
        """Each token's vertex on the best path, and whether it is revealed; both [batch, time]."""
        with network.noise.rehearsal():
            hidden, links = network.graph(inputs, memory)
        wanted, real = batch.target[:, None].expand(-1, inputs.shape[1], -1), inputs != PAD
        scores, guess = network.embedding.likeliest(hidden, real, 1, wanted)
        path = dag_alignment(scores[..., 1:], links, real.sum(1), batch.lengths)
        words = interior(batch.lengths, path.shape[1])
        errors = ((guess[..., 0].gather(1, path) != batch.target) & words).sum(1)
        count = (errors * network.options.ratio(batch.progress) + 0.5).long()
        return path, lowest(network.noise.uniform("glance", words.shape), words, count)

    def forced(self, network: Graph, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """After glancing: the target's emissions [batch, vertex, time], links and vertices."""
        memory, target = network.encode(batch.source), batch.target
        inputs, vertices = network.masks(batch.source)
        if network.options.glances:
            path, revealed = self.glance(network, batch, inputs, memory)
            inputs = inputs.scatter(1, path, target.where(revealed, inputs.gather(1, path)))
        hidden, links = network.graph(inputs, memory)
        wanted = target[:, None].expand(-1, inputs.shape[1], -1)
        emissions, mean = token_log_probs(hidden, network.embedding.weight, wanted, inputs != PAD)
        emissions = emissions.lerp(mean[..., None], batch.smoothing.to(mean.dtype))
        if network.options.glances and network.options.force_emit:
            emissions = force_emit(emissions, path, revealed)
        return emissions, links, vertices

    def __call__(self, network: Graph, batch: Batch) -> Terms:
        log_likelihood = dag_log_likelihood(*self.forced(network, batch), batch.lengths)
        return {"loss": batch.sentence_mean(-log_likelihood / batch.lengths)}


class PathOverlap(AllPaths):
    """The bigrams that a path is expected to share with the target."""

    has_likelihood = True

    def __call__(self, network: Graph, batch: Batch) -> Terms:
        emissions, links, _ = self.forced(network, batch)
        overlap = fuzzy_overlap(emissions, links, batch.target, batch.lengths)
        return {"loss": batch.sentence_mean(-overlap)}
