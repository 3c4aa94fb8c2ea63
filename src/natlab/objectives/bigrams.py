"""NMLA's loss: the F1 of the bigrams that CTC's frames are expected to spell."""

import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import PAD
from natlab.networks.frames import Frames
from natlab.objectives.base import Batch, Objective, Terms, layer_mean
from natlab.ops.fuzzy import clipped_matches, collapsed_bigrams
from natlab.ops.shapes import precise, within


class AlignmentOverlap(Objective[Frames]):
    has_likelihood = True

    def overlap(self, network: Frames, batch: Batch, hidden: Tensor, real: Tensor) -> Tensor:
        """[batch, frame, dim], [batch, frame] -> [batch]"""
        # The expected length needs whole distributions, so they are held.
        probabilities = precise(F.linear(hidden, network.embedding.weight)).softmax(-1)
        counts, words = collapsed_bigrams(probabilities, real, batch.target, batch.lengths)
        matches = clipped_matches(counts, batch.target, batch.lengths)
        return 2 * matches / (words + 1 + batch.lengths - 1)

    def __call__(self, network: Frames, batch: Batch) -> Terms:
        inputs, lengths = network.masks(batch.source)
        real, memory = within(lengths - 2, inputs.shape[1] - 2), network.encode(batch.source)
        layers = network.decoder.predictions(network.embedding(inputs), inputs != PAD, memory)
        overlaps = [self.overlap(network, batch, hidden[:, 1:-1], real) for hidden in layers]
        return {"loss": -batch.sentence_mean(layer_mean(overlaps))}
