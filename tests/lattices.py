"""Random CTC and DAT problems, and their paths enumerated from the definitions."""

from collections import defaultdict
from itertools import combinations, groupby, pairwise, product

import torch

BLANK = 0


def spell(symbols):
    return tuple(symbol for symbol, _ in groupby(symbols) if symbol != BLANK)


def ctc_paths(log_probs):
    """For [frame, vocab] scores, {string: {alignment: its score}}."""
    frames, vocab = log_probs.shape
    paths = list(product(range(vocab), repeat=frames))
    scores = log_probs[torch.arange(frames), torch.tensor(paths)].sum(1)
    strings = defaultdict(dict)
    for path, score in zip(paths, scores, strict=True):
        strings[spell(path)][path] = score
    return strings


def log_sum(scores):
    return torch.stack(list(scores)).logsumexp(0)


def random_links(vertices, width, sharpness=1.0):
    links = torch.zeros(len(vertices), width, width, dtype=torch.float64)
    for row, size in enumerate(vertices):
        for i in range(size - 1):
            logits = sharpness * torch.randn(size - i - 1, dtype=torch.float64)
            links[row, i, i + 1 : size] = logits.softmax(0)
    return links


def dag_paths(size, length):
    return [(0, *middle, size - 1) for middle in combinations(range(1, size - 1), length - 2)]


def link_score(links, path):
    return sum(links[i, j].log() for i, j in pairwise(path))


def on_meta(*tensors):
    """Copies without values: code that reads a value, or takes a shape from one, fails on them."""
    return [t.detach().to("meta").requires_grad_(t.is_floating_point()) for t in tensors]
