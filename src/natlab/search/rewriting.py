"""Searches in which each pass writes every word anew."""

from torch import Tensor

from natlab.data.vocabulary import MASK
from natlab.networks.base import State
from natlab.networks.parallel import Parallel
from natlab.search.mask_predict import MaskPredict, MaskPredictDecode, fill_and_remask


class Rewrite(MaskPredict):
    """The output is fed back until it stays the same."""

    def revise(
        self, network: Parallel, state: State, hidden: Tensor, decode: MaskPredictDecode
    ) -> State:
        before, words = state["drafts"], state["words"]
        scored = decode.length_beam > 1 or "chances" in state
        scores, guess = network.embedding.best(hidden, words, scored)
        drafts = guess.where(words, before)
        done = (drafts == before).flatten(1).all(1) | (state["iteration"] >= decode.iterations)
        return {"drafts": drafts, "scores": scores, "done": done}


class RewriteAndMask(MaskPredict):
    """Mask-predict, in which the words that were not masked get new tokens and scores too."""

    def revise(
        self, network: Parallel, state: State, hidden: Tensor, decode: MaskPredictDecode
    ) -> State:
        before, words, iteration = state["drafts"], state["words"], state["iteration"]
        guess, open_ = network.embedding.best(hidden, words), before.masked_fill(words, MASK)
        drafts, scores = fill_and_remask(
            open_, state["scores"], words, guess, iteration, decode.iterations
        )
        settled = ((drafts == before) & (drafts != MASK)).flatten(1).all(1)
        done = settled | (iteration >= decode.iterations)
        return {"drafts": drafts, "scores": scores, "done": done}
