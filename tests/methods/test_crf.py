"""NAT-CRF, against a list of every path."""

from itertools import pairwise, product

import pytest
import tiny
import torch

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, MASK

WORDS = range(FIRST_WORD, FIRST_WORD + 4)
A, B, C, D = WORDS


def model_of(**options):
    model = tiny.restless("crf", WORDS.stop, **options).double().requires_grad_(False)
    for table in model.transitions.values():
        table *= 3
    return model


def every_path(model, source, count, true=None):
    """Scores of the paths through each position's best choices, of which one is the true word."""
    hidden = model.read(tiny.padded([[MASK] * count]), model.encode(tiny.padded([source])))
    logits = tiny.logits(model, hidden)[0, 1:-1].tolist()
    moves = (model.transitions["leaving"] @ model.transitions["entering"].T).tolist()
    kept = [
        sorted(WORDS, key=lambda word: (word != forced, -row[word]))[: model.options.choices]
        for row, forced in zip(logits, true or [None] * count, strict=True)
    ]
    return {
        path: sum(row[word] for row, word in zip(logits, path, strict=True))
        + sum(moves[a][b] for a, b in pairwise([BOS, *path, EOS]))
        for path in product(*kept)
    }


def log_sum(paths):
    return float(torch.tensor(list(paths.values()), dtype=torch.float64).logsumexp(0))


@pytest.mark.parametrize("choices", [2, 4])
def test_the_loss_equals_enumeration(choices):
    model, expected = model_of(choices=choices), []
    pairs = [([A, B], [C, C, D, A, B]), ([D], [B]), ([C, A, D], [D, A, B])]
    for source, target in pairs:
        paths = every_path(model, source, len(target), target)
        expected.append((log_sum(paths) - paths[tuple(target)]) / len(target))
    terms = {name: float(term) for name, term in model.loss(tiny.batch(pairs)).items()}
    assert min(expected) > 0 and terms["chain_loss"] == pytest.approx(sum(expected) / 3)
    parts = terms["chain_loss"] + 0.5 * terms["token_loss"] + 0.1 * terms["length_loss"]
    assert terms["loss"] == pytest.approx(parts)


@pytest.mark.parametrize("choices", [2, 4])
def test_the_search_equals_enumeration(choices):
    model, sources = model_of(choices=choices), [[A, B], [D, C, A], [B, D], [C, C, B]]
    model.length.classifier.bias -= 100 * (torch.arange(256) - 128).abs()
    for source, found in zip(sources, tiny.translate(model, sources, length_beam=3), strict=True):
        means = {}
        for count in range(len(source) - 1, len(source) + 2):
            paths = every_path(model, source, count)
            best = max(paths, key=paths.get)
            means[best] = (paths[best] - log_sum(paths)) / count
        assert tuple(found) == max(means, key=means.get)


def test_without_transitions_it_is_nat():
    model, nat = (tiny.restless(name, tiny.VOCABULARY).double() for name in ("crf", "nat"))
    nat.load_state_dict(model.state_dict(), strict=False)
    sources = tiny.sentences(10)
    expected = tiny.translate(nat, sources, length_beam=1)
    model.transitions["leaving"].data *= 30
    assert tiny.translate(model, sources, length_beam=1) != expected
    model.transitions["leaving"].data.zero_()
    assert tiny.translate(model, sources, length_beam=1) == expected
