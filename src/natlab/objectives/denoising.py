"""Absorbing diffusion: predicting words that were each masked at a random step's rate."""

from dataclasses import dataclass

import torch
from torch import Tensor

from natlab.data.vocabulary import MASK
from natlab.networks.stepped import StepOptions, Stepped
from natlab.objectives.base import Batch, Objective, Terms
from natlab.objectives.filling import cross_entropy, with_length
from natlab.ops.shapes import interior


@dataclass(frozen=True, kw_only=True)
class DenoiseOptions(StepOptions):
    coupled: bool = True  # train on two steps of each sentence, the earlier with fewer masks
    weighted: bool = True  # a step counts for less the more it masks


class Denoise(Objective[Stepped]):
    def views(self, network: Stepped, batch: Batch) -> list[tuple[Tensor, Tensor]]:
        """For each pass its steps, [batch], and which words it masks, [batch, time]."""
        noise, steps = network.noise, network.options.steps
        words = interior(batch.lengths, batch.target.shape[1])
        one, other = ((noise.uniform("step", (len(words), 2)) * steps).long() + 1).unbind(1)
        draws = noise.uniform("mask", words.shape)
        views = [(one, draws)]
        if network.options.coupled:  # the same draws nest the masks, but would repeat equal steps
            fresh = noise.uniform("mask again", words.shape)
            views.append((other, fresh.where((one == other)[:, None], draws)))
        return [(step, words & (draws * steps < step[:, None])) for step, draws in views]

    def __call__(self, network: Stepped, batch: Batch) -> Terms:
        memory, options = network.encode(batch.source), network.options
        keys, means = network.decoder.read(memory), []
        for step, masked in self.views(network, batch):
            hidden = network.read_at(step, batch.target.masked_fill(masked, MASK), memory, keys)
            losses = cross_entropy(network, batch, hidden, masked)
            if options.weighted:
                losses = losses * (options.steps + 1 - step[:, None]) / options.steps
            means.append(batch.token_mean(losses, masked))
        return with_length(network, batch, memory, torch.stack(means).mean())
