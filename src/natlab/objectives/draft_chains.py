"""Teaching a head to draft: from each of the AT's states, a chain of the tokens that follow."""

import torch
import torch.nn.functional as F

from natlab.data.vocabulary import PAD
from natlab.networks.headed import Headed
from natlab.objectives.base import Batch, Objective, Terms


class DraftChains(Objective[Headed]):
    has_likelihood = True  # that of the AT

    def __call__(self, network: Headed, batch: Batch) -> Terms:
        memory, head = network.encode(batch.source), network.head
        read, target = batch.target[:, :-1], batch.target[:, 1:]
        hidden, embedded = network.forced(memory, read), network.embedding(read)
        context = network.head_context(head.read(memory.states), memory.real)
        real, places = target != PAD, torch.arange(target.shape[1], device=target.device)

        # Each round moves every chain on by one token. The chain that starts at BOS has zeros
        # for a state, and the places that no chain has reached are not scored.
        states, losses = hidden, []
        for depth in range(network.options.depth):
            states = head(F.pad(states[:, :-1], (0, 0, 1, 0)), embedded, context)
            each, scored = head.cross_entropy(states, target, real & (places >= depth))
            losses.append(batch.token_mean(each, scored))
        draft = torch.stack(losses).mean()
        if not network.options.joint:
            return {"loss": draft}
        own = network.embedding.cross_entropy(hidden, target, real, batch.smoothing)
        tokens = batch.token_mean(own)
        return {"loss": tokens + draft, "token_loss": tokens, "draft_loss": draft}
