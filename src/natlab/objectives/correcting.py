"""Filling masks, and mending words that a pass with nothing shown has written."""

from dataclasses import dataclass

import torch

from natlab.data.vocabulary import MASK
from natlab.errors import between
from natlab.networks.parallel import MaskOptions, Parallel
from natlab.objectives.base import Batch, Objective, Terms
from natlab.objectives.filling import cross_entropy, some_words, with_length
from natlab.ops.select import lowest
from natlab.ops.shapes import interior


@dataclass(frozen=True, kw_only=True)
class CorrectOptions(MaskOptions):
    replaced: float = 0.3  # the share of the shown words that are the model's own guesses

    def __post_init__(self) -> None:
        super().__post_init__()
        between(self, replaced=(0, 1))


class FillAndCorrect(Objective[Parallel]):
    def __call__(self, network: Parallel, batch: Batch) -> Terms:
        memory = network.encode(batch.source)
        keys, masked = network.decoder.read(memory), some_words(network, batch)
        draft = batch.target.masked_fill(masked, MASK)
        hidden = network.read(draft, memory, keys)
        filling = batch.token_mean(cross_entropy(network, batch, hidden, masked), masked)
        if not network.options.replaced:
            return with_length(network, batch, memory, filling)

        words = interior(batch.lengths, draft.shape[1])
        shown = words & ~masked
        # Rounded up: the search rewrites the shown words of short sentences too.
        count = (shown.sum(1).double() * network.options.replaced - 1e-9).ceil().long()
        replaced = lowest(network.noise.uniform("replace", shown.shape), shown, count)
        with torch.no_grad():
            hidden = network.read(draft.masked_fill(words, MASK), memory, keys)
        guess = network.embedding.best(hidden, replaced, False)[1]
        hidden = network.read(guess.where(replaced, draft), memory, keys)
        mending = batch.token_mean(cross_entropy(network, batch, hidden, replaced), replaced)
        terms = with_length(network, batch, memory, (filling + mending) / 2)
        return terms | {"correction_loss": mending}
