"""Restoring a target from which random words were dropped. Sometimes none is: a model that has
never seen a whole sentence does not know when to stop."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BLANK, MASK, PAD
from natlab.networks.base import NoOptions
from natlab.networks.editing import MOST_MASKS, Editor, Inserter
from natlab.objectives.base import Batch, Objective, Terms
from natlab.objectives.filling import cross_entropy, some_words, with_length
from natlab.ops.edits import common_places
from natlab.ops.projection import smoothed_loss, token_log_probs
from natlab.ops.shapes import interior, within

COUNT_SMOOTHING = 0.01


class Gaps(NamedTuple):
    """A draft, and the gap after each of its tokens. All are [batch, time]."""

    draft: Tensor
    real: Tensor  # False after EOS
    left: Tensor  # the places in the target of the gap's two sides
    right: Tensor

    @classmethod
    def of(cls, target: Tensor, dropped: Tensor) -> "Gaps":
        gone = dropped | (target == PAD)
        places, lengths = gone.long().argsort(dim=1, stable=True), (~gone).sum(1)
        draft = target.masked_fill(gone, PAD).gather(1, places)
        return cls(draft, within(lengths - 1, target.shape[1]), places, places.roll(-1, 1))

    @property
    def missing(self) -> Tensor:
        return (self.right - self.left - 1).where(self.real, 0)

    def shares(self, tau: float | None) -> Tensor:  # [batch, gap, time]
        """Of each gap's target, for each place that it spans. A full gap has only place 0."""
        place = torch.arange(self.draft.shape[1], device=self.draft.device)
        left, right = self.left[..., None], self.right[..., None]
        spanned = ((left < place) & (place < right)).where(self.missing[..., None] > 0, place == 0)
        nearness = -(place - (left + right) / 2).abs() * (1 / tau if tau else 0)
        return nearness.where(spanned, -torch.inf).softmax(-1)


def realigned(target: Tensor, dropped: Tensor) -> Tensor:  # all [batch, time]
    """The same draft, with each word at the earliest place that it can have. Where the target
    repeats a word, one draft would otherwise be taught different counts."""
    places = common_places(Gaps.of(target, dropped).draft, target)
    return (target != PAD).scatter(1, places.clamp_min(0), False)


def _classified(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    losses = F.cross_entropy(
        logits.flatten(0, 1), labels.flatten(), reduction="none", label_smoothing=smoothing
    )
    return losses.view_as(labels)


class ImitateEdits(Objective[Editor]):
    """One pass counts what each gap lacks, one fills it in, and one deletes the wrong guesses."""

    revision = 2

    def __call__(self, network: Editor, batch: Batch) -> Terms:
        memory = network.encode(batch.source)
        keys = network.decoder.read(memory)
        dropped = realigned(batch.target, some_words(network, batch, fewest=0))

        gaps = Gaps.of(batch.target, dropped)
        logits = network.insertions(network.read(gaps.draft, memory, keys))
        losses = _classified(logits, gaps.missing.clamp_max(MOST_MASKS), COUNT_SMOOTHING)
        counting = batch.token_mean(losses, gaps.real)

        hidden = network.read(batch.target.masked_fill(dropped, MASK), memory, keys)
        filling = batch.token_mean(cross_entropy(network, batch, hidden, dropped), dropped)

        guess = network.embedding.best(hidden, dropped, False)[1].where(dropped, batch.target)
        logits = network.deletions(network.read(guess, memory, keys))
        losses = _classified(logits, (common_places(guess, batch.target) < 0).long())
        deleting = batch.token_mean(losses, interior(batch.lengths, guess.shape[1]))

        terms = {"loss": filling, "token_loss": filling}
        if network.options.length_weight:
            terms = with_length(network, batch, memory, filling)
        total = terms["loss"] + counting + deleting
        return terms | {"loss": total, "count_loss": counting, "deletion_loss": deleting}


@dataclass(frozen=True, kw_only=True)
class Middling(NoOptions):
    tau: float | None = 1.0  # the lower, the more a gap's middle word counts; None is uniform

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tau is not None and self.tau < 0.01:
            raise ValueError("tau must be at least 0.01, or null to weigh all missing words alike")


class FillGaps(Objective[Inserter]):
    """Each gap predicts the words that it lacks, or BLANK. It needs `Middling` options."""

    revision = 2

    def __call__(self, network: Inserter, batch: Batch) -> Terms:
        gaps = Gaps.of(batch.target, some_words(network, batch, fewest=0))
        hidden = network.gaps(network.read(gaps.draft, network.encode(batch.source)))
        choices = F.pad(batch.target[:, 1:], (1, 0), value=BLANK)  # in the place of BOS
        choices = choices[:, None].repeat(1, choices.shape[1], 1)
        picked, mean = token_log_probs(hidden, network.embedding.weight, choices, gaps.real)
        expected = (picked * gaps.shares(network.options.tau)).sum(-1)
        losses = smoothed_loss(expected, mean, batch.smoothing)
        # Each draft counts alike. By gaps, the empty one, where every search begins, hardly would.
        return {"loss": batch.sentence_mean(losses.where(gaps.real, 0).sum(1) / gaps.real.sum(1))}
