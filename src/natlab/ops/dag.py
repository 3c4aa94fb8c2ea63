"""The directed acyclic graph of DAT (Huang et al., 2022): its links, likelihood and alignment.

A path gives each token a vertex, from the first vertex to the last, always moving forward.
`links[b, i, j]` is the probability of moving from i to j; `emissions[b, j, t]` is log P_j(y_t).
"""

from collections.abc import Iterator
from math import exp, inf
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from natlab.ops import kernels, shapes

# A less probable link counts as this probable. So a path exists even where links underflowed, and
# a link's gradient, at most 1 / link, fits float32 with room for loss scaling.
LINK_FLOOR = 1e-30

# In PyTorch, the likelihood sums over links by multiplying float64 matrices: much quicker than
# logsumexp, but it spans only some 1,400 nats. In a long sentence, vertices that matter in the end
# can lie further than that below the best so far. So each step is computed at several scales, or
# bands, and each vertex takes the first band in which its sum is large enough to be accurate.
_LOWEST, _HIGHEST = -600.0, 500.0  # logarithms of the weights that a band holds
_ACCURATE = exp(_LOWEST + 50)  # in a sum this large, weights raised to the lowest do not show
_BAND_SPACING = 950.0  # a sum too small for one band has no term too large for the next
_TOKENS_PER_BAND = 24  # which allows for falling behind by 40 nats at every token


def transitions(
    query: Tensor,  # [batch, head, vertex, dim], finite at padding
    key: Tensor,  # [batch, head, vertex, dim], finite at padding
    gates: Tensor,  # [batch, vertex, head] logits, finite at padding
    vertices: Tensor,  # [batch]
) -> Tensor:  # [batch, vertex, vertex] links, at least float32
    """Mix the heads' distributions over later vertices. The last vertex has no successor."""
    query, key = shapes.precise(query), shapes.precise(key)
    width = gates.shape[1]
    shares = gates.softmax(-1, dtype=query.dtype) * shapes.within(vertices - 1, width)[..., None]
    # A finite mask keeps NaN out of the rows without a successor, whose shares are zero.
    mask = torch.where(_edges(vertices, width), 0.0, query.new_full((), -1e30))
    query = query * query.shape[-1] ** -0.5
    if shapes.is_exporting():  # a graph has no buffers to reuse
        return ((query @ key.mT + mask[:, None]).softmax(-1) * shares.mT[..., None]).sum(1)
    return _Mixture.apply(query, key, shares, mask)


def dag_log_likelihood(
    emissions: Tensor,  # [batch, vertex, token], the tokens including BOS and EOS
    links: Tensor,  # [batch, vertex, vertex]
    vertices: Tensor,  # [batch]
    lengths: Tensor,  # [batch] tokens, from 2 to `vertices`
) -> Tensor:  # [batch]
    """Sum over every path."""
    return _likelihood(_step_scores(emissions, vertices, lengths), links, vertices, lengths)


# The kernel sums float32 logarithms, which in a long sentence keep few digits after the point.
@kernels.replaced_by("dag_kernels.likelihood", tolerance=2e-2)
def _likelihood(scores: Tensor, links: Tensor, vertices: Tensor, lengths: Tensor) -> Tensor:
    return _ForwardBackward.apply(scores, links, vertices, lengths)


@torch.no_grad()
def dag_alignment(
    emissions: Tensor,  # [batch, vertex, token]
    links: Tensor,  # [batch, vertex, vertex]
    vertices: Tensor,  # [batch]
    lengths: Tensor,  # [batch]
) -> Tensor:  # [batch, token] vertices; the last vertex at padding
    """The most probable path."""
    moves = log_links(links, vertices)
    best = best_scores(_step_scores(emissions, vertices, lengths), moves)
    return backtrack(best, moves, vertices, lengths)


def force_emit(
    emissions: Tensor,  # [batch, vertex, token]
    path: Tensor,  # [batch, token] vertices
    revealed: Tensor,  # [batch, token] True where the token was shown at its vertex
) -> Tensor:  # [batch, vertex, token]
    """Make each revealed token certain at its vertex and impossible at every other."""
    forced = torch.full_like(emissions, -inf).scatter_(1, path[:, None], 0.0)
    return torch.where(revealed[:, None], forced, emissions)


def visit_probabilities(links: Tensor) -> Tensor:  # [batch, vertex, vertex] -> [batch, vertex]
    """The probability that a walk from the first vertex passes through each vertex."""
    start = torch.zeros_like(links[:, :1])
    start[..., 0] = 1.0
    # v = start + v E, so v (I - E) = start; `unitriangular` supplies the identity.
    return torch.linalg.solve_triangular(-links, start, upper=True, left=False, unitriangular=True)[
        :, 0
    ]


def log_links(links: Tensor, vertices: Tensor) -> Tensor:  # -> [batch, vertex, vertex]
    """Finite on every edge of the graph, and -inf elsewhere."""
    edges = _edges(vertices, links.shape[1])
    return links.clamp_min(LINK_FLOOR).log_().masked_fill_(~edges, -inf)


@kernels.replaced_by("dag_kernels.best_scores")
def best_scores(
    scores: Tensor,  # [step, batch, vertex] for being at a vertex at a step
    moves: Tensor,  # [batch, vertex, vertex] from `log_links`
) -> Tensor:  # [step, batch, vertex]
    """The score of the best path from the first vertex to each vertex at each step."""
    best = scores.new_full(scores.shape, -inf)
    best[0, :, 0] = scores[0, :, 0]
    for step in range(1, min(len(scores), moves.shape[1])):
        # No path is at a vertex below its number of steps.
        arrivals = best[step - 1, :, step - 1 :, None] + moves[:, step - 1 :, step:]
        torch.add(arrivals.amax(1), scores[step, :, step:], out=best[step, :, step:])
    return best


@kernels.replaced_by("dag_kernels.backtrack")
def backtrack(
    best: Tensor,  # [step, batch, vertex] from `best_scores`
    moves: Tensor,  # [batch, vertex, vertex] as given to it
    vertices: Tensor,  # [batch]
    lengths: Tensor,  # [batch]
) -> Tensor:  # [batch, step] vertices; the last vertex at padding
    """The best path of `lengths` vertices that ends at the last vertex."""
    rows = torch.arange(len(moves), device=moves.device)
    before_end = shapes.within(lengths - 1, len(best))
    path = [vertices - 1]
    for step in reversed(range(len(best) - 1)):
        # Finding the one predecessor that is needed costs far less than storing them all.
        source = (best[step] + moves[rows, :, path[-1]]).argmax(-1)
        path.append(torch.where(before_end[:, step], source, path[-1]))
    return torch.stack(path[::-1], 1)


def _edges(vertices: Tensor, width: int) -> Tensor:  # [batch] -> [batch, width, width]
    """True from each vertex to every later real vertex."""
    vertex = torch.arange(width, device=vertices.device)
    return (vertex[:, None] < vertex) & shapes.within(vertices, width)[:, None]


def _step_scores(emissions: Tensor, vertices: Tensor, lengths: Tensor) -> Tensor:
    """Emissions as [token, batch, vertex]: -inf where no whole path passes, 0 at padded tokens."""
    _, width, steps = emissions.shape
    step = torch.arange(steps, device=emissions.device)[:, None, None]
    skipped = torch.arange(width, device=emissions.device) - step
    spare = torch.where(step > 0, (vertices - lengths)[:, None], 0)
    scores = torch.where((skipped >= 0) & (skipped <= spare), emissions.permute(2, 0, 1), -inf)
    return scores.masked_fill(step >= lengths[:, None], 0.0)


def _heads(query: Tensor, key: Tensor, mask: Tensor) -> Iterator[Tensor]:
    """Each head's links [batch, vertex, vertex] in turn, in one reused buffer."""
    # Products with `out` are also exempt from autocast, which would round the logits.
    logits, links = torch.empty_like(mask), torch.empty_like(mask)
    for head in range(query.shape[1]):
        torch.baddbmm(mask, query[:, head], key[:, head].mT, out=logits)
        yield torch.softmax(logits, -1, out=links)


class _Mixture(torch.autograd.Function):
    """Works head by head and recomputes, so that no [batch, head, vertex, vertex] tensor exists."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, shares: Tensor, mask: Tensor) -> Tensor:
        ctx.save_for_backward(query, key, shares, mask)
        mixture = torch.zeros_like(mask)
        for head, links in enumerate(_heads(query, key, mask)):
            mixture.addcmul_(links, shares[..., head, None])
        return mixture

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        query, key, shares, mask = ctx.saved_tensors
        by_query, by_key, by_share = [], [], []
        by_logit = torch.empty_like(mask)
        for head, links in enumerate(_heads(query, key, mask)):
            mean = torch.mul(links, grad, out=by_logit).sum(-1, keepdim=True)
            by_logit.addcmul_(links, mean, value=-1)
            # A share scales a whole row of logits, so it is applied to the smaller factors.
            share = shares[..., head, None]
            by_query.append(by_logit @ key[:, head] * share)
            by_key.append(by_logit.mT @ (query[:, head] * share))
            by_share.append(mean)
        return torch.stack(by_query, 1), torch.stack(by_key, 1), torch.cat(by_share, -1), None


class _ForwardBackward(torch.autograd.Function):
    """Sums paths forward, then hands each vertex's posterior back to its predecessors."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, links: Tensor, vertices: Tensor, lengths: Tensor
    ) -> Tensor:
        steps, batch, width = scores.shape
        ctx.dtype = links.dtype
        absent = ~_edges(vertices, width)
        links = links.clamp_min(LINK_FLOOR).masked_fill_(absent, 0.0).double()
        bands = torch.arange(1 + steps // _TOKENS_PER_BAND, device=links.device)[:, None]
        shifts = _HIGHEST + _BAND_SPACING * bands.double()

        # The log-probability of each prefix ending at each vertex: [step, batch, 1, vertex].
        totals = links.new_empty(steps, batch, 1, width).copy_(scores[:, :, None])
        weights = links.new_empty(steps - 1, batch, len(bands), width)
        inverses = torch.zeros_like(weights)  # 1 / sum in the band that was taken
        for step in range(steps - 1):
            scales = totals[step].amax(-1, keepdim=True) - shifts  # [batch, band, 1]
            torch.exp((totals[step] - scales).clamp_(_LOWEST, _HIGHEST), out=weights[step])
            sums = weights[step] @ links  # [batch, band, vertex]
            band = (sums[:, :-1] < _ACCURATE).sum(1, keepdim=True)
            taken = sums.gather(1, band)
            inverses[step].scatter_(1, band, taken.reciprocal())
            totals[step + 1] += taken.log_() + scales.expand_as(sums).gather(1, band)

        ends = (lengths - 1, torch.arange(batch, device=links.device), vertices - 1)
        # A vertex without predecessors has a sum of zero, and nothing to hand back.
        ctx.save_for_backward(links, absent, weights, inverses.nan_to_num_(posinf=0.0), *ends)
        return totals[:, :, 0][ends].to(scores.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        links, absent, weights, inverses, *ends = ctx.saved_tensors
        posteriors = links.new_zeros(len(weights) + 1, *links.shape[:2])  # [step, batch, vertex]
        posteriors[tuple(ends)] = grad.double()
        by_sum = torch.empty_like(weights)
        for step in reversed(range(len(weights))):
            torch.mul(posteriors[step + 1, :, None], inverses[step], out=by_sum[step])
            posteriors[step] += (by_sum[step] @ links.mT * weights[step]).sum(1)
        # One product sums over steps and bands.
        by_link = weights.transpose(0, 1).flatten(1, 2).mT @ by_sum.transpose(0, 1).flatten(1, 2)
        return (
            posteriors.to(grad.dtype),
            by_link.to(ctx.dtype).masked_fill_(absent, 0.0),
            None,
            None,
        )
