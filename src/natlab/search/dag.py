"""Choose one path through each DAT graph, never an empty one if there is another."""

from math import inf

import torch
from torch import Tensor

from natlab.ops import shapes
from natlab.ops.dag import backtrack, best_scores, log_links

MOST_VERTICES = 16 * 4096  # the largest `upsample` times the largest `max_length`


def follow(
    links: Tensor,  # [batch, vertex, vertex] probabilities
    scores: Tensor,  # [batch, vertex] each best token's log-probability; zeros for the greedy rule
    vertices: Tensor,  # [batch]
) -> Tensor:  # [batch, vertex] True on the path
    """Always move to the successor with the best log link + score."""
    jump = _successors(links, scores, vertices)
    visited = shapes.within(torch.ones_like(vertices), links.shape[1])
    for _ in range(((MOST_VERTICES if shapes.is_exporting() else links.shape[1]) - 1).bit_length()):
        # `jump` moves as many steps as have been visited, so both double.
        visited = visited.scatter(1, jump * visited, True)
        jump = jump.gather(1, jump)
    return visited


def _successors(links: Tensor, scores: Tensor, vertices: Tensor) -> Tensor:  # [batch, vertex]
    moves = allowed_moves(links, vertices) + _without_padding(scores, vertices)[:, None]
    last = vertices[:, None] - 1
    return torch.where(shapes.within(vertices - 1, links.shape[1]), moves.argmax(-1), last)


def walks(
    links: Tensor,  # [batch, vertex, vertex]
    scores: Tensor,  # [batch, vertex]
    vertices: Tensor,  # [batch]
    starts: Tensor,  # [batch, start] vertices
    length: int,
) -> Tensor:  # [batch, start, length] vertices; a walk stays at the last one
    jump, path = _successors(links, scores, vertices), starts[:, None]
    while path.shape[1] < length:
        path = torch.cat([path, jump[:, None].expand(-1, path.shape[1], -1).gather(2, path)], 1)
        jump = jump.gather(1, jump)
    return path[:, :length].mT


@torch.no_grad()
def viterbi(
    links: Tensor,  # [batch, vertex, vertex] probabilities
    scores: Tensor,  # [batch, vertex] each best token's log-probability; zeros for links alone
    vertices: Tensor,  # [batch]
    max_lengths: Tensor,  # [batch] vertices on a path; three are always allowed
    bound: int,  # at least the largest of `max_lengths`
    beta: float,
) -> Tensor:  # [batch, vertex] True on the path
    """The path with the best (sum of log links and scores) / (number of vertices) ** beta."""
    batch, width = scores.shape
    max_lengths = max_lengths.clamp_min(3).minimum(vertices)
    steps = shapes.longest(max_lengths, min(max(bound, 3), width))
    moves = allowed_moves(links, vertices)
    best = best_scores(_without_padding(scores, vertices).expand(steps, -1, -1), moves)

    totals = best[:, torch.arange(batch, device=best.device), vertices - 1].T  # [batch, length]
    ranks = totals / torch.arange(1, steps + 1, device=best.device, dtype=best.dtype) ** beta
    lengths = 1 + ranks.masked_fill(~shapes.within(max_lengths, steps), -inf).argmax(-1)
    return _visited(backtrack(best, moves, vertices, lengths), width)


def allowed_moves(links: Tensor, vertices: Tensor) -> Tensor:  # -> [batch, vertex, vertex]
    """Log links, less the edge that would give an empty translation, unless it is the only one."""
    vertex = torch.arange(links.shape[1], device=links.device)
    ending = (vertex == vertices[:, None] - 1) & (vertex > 1)
    return log_links(links, vertices).masked_fill_(ending[:, None] & (vertex == 0)[:, None], -inf)


def _without_padding(scores: Tensor, vertices: Tensor) -> Tensor:
    return scores.masked_fill(~shapes.within(vertices, scores.shape[1]), -inf)


def _visited(path: Tensor, width: int) -> Tensor:  # [batch, step] -> [batch, width]
    return path.new_zeros(len(path), width, dtype=torch.bool).scatter_(1, path, True)
