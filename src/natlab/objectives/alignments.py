"""CTC's loss, a sum over all alignments, with glancing on the likeliest (Qian et al., 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BLANK, PAD
from natlab.networks.frames import Frames
from natlab.objectives.base import Batch, Objective, Terms, layer_mean
from natlab.objectives.mixing import mixes, some_truth
from natlab.ops.ctc import ctc_alignment, ctc_log_likelihood
from natlab.ops.projection import token_log_probs
from natlab.ops.shapes import within
from natlab.parts.transformer import Memory


class AllAlignments(Objective[Frames]):
    """It needs `Glancing` options."""

    has_likelihood = True

    def scheduled(self, network: Frames) -> bool:
        return network.options.glances

    @torch.no_grad()
    def glance(
        self, network: Frames, batch: Batch, inputs: Tensor, memory: Memory, wanted: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The inputs with some frames revealed, and the likeliest alignment, [batch, frame].
        `wanted` is blank and the target, at each frame."""
        frames, words, target = (inputs != PAD).sum(1) - 2, batch.lengths - 2, batch.target[:, 1:]
        real = within(frames, inputs.shape[1] - 2)
        with network.noise.rehearsal():
            scores, guess = network.best(network.frames(inputs, memory), real, wanted)
        states = ctc_alignment(scores[..., 1:], target, frames, words)
        # At a blank, this is the next token, or at the end the last.
        token = target.gather(1, (states // 2).minimum(words[:, None] - 1).clamp_min(0))
        aligned = token.where(states % 2 == 1, BLANK)
        if not network.options.glances:
            return inputs, aligned
        errors = ((guess[..., 0] != aligned) & real).sum(1)
        chance = network.options.ratio(batch.progress) * errors / frames
        revealed = (network.noise.uniform("glance", real.shape) < chance[:, None]) & real
        shown = token.where(revealed, inputs[:, 1:-1])
        return torch.cat([inputs[:, :1], shown, inputs[:, -1:]], 1), aligned

    def __call__(self, network: Frames, batch: Batch) -> Terms:
        memory, target = network.encode(batch.source), batch.target[:, 1:]
        inputs, lengths = network.masks(batch.source)
        frames, truth = lengths - 2, None
        real = within(frames, inputs.shape[1] - 2)
        wanted = torch.cat([torch.full_like(target[:, :1], BLANK), target], 1)
        wanted = wanted[:, None].expand(-1, real.shape[1], -1)
        if network.options.glances or mixes(network):
            inputs, aligned = self.glance(network, batch, inputs, memory, wanted)
        if mixes(network):
            truth = F.pad(some_truth(network, aligned, real), (1, 1), value=PAD)

        def losses(hidden: Tensor) -> Tensor:
            emissions, mean = token_log_probs(hidden, network.embedding.weight, wanted, real)
            per_frame = -ctc_log_likelihood(emissions, target, frames, batch.lengths - 2) / frames
            return (1 - batch.smoothing) * per_frame[:, None] - batch.smoothing * mean

        embedded = network.embedding(inputs)
        layers = network.decoder.predictions(embedded, inputs != PAD, memory, truth=truth)
        return {"loss": batch.token_mean(layer_mean([losses(h[:, 1:-1]) for h in layers]), real)}
