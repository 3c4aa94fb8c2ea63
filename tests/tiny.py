"""Very small models and corpora."""

import random

import torch

from natlab.data.shards import Corpus, write_shard
from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, MASK, PAD
from natlab.engine.decode import Searcher
from natlab.engine.device import Runtime, ready
from natlab.engine.options import TrainingOptions
from natlab.engine.train import Trainer, Training
from natlab.methods import built_in, find_method, parents_for
from natlab.methods.base import Assembly, Batch, Blueprint
from natlab.parts.options import ModelOptions

VOCABULARY = FIRST_WORD + 20
CPU = Runtime(torch.device("cpu"))
SHAPE = {"encoder_layers": 1, "decoder_layers": 2, "dim": 32, "ffn": 64, "heads": 2}
SHAPE |= {"dropout": 0.0, "max_length": 24}
MODERN = {"positions": "rotary", "source_inputs": True}
SMALL = {name: {"upsample": 3} for name in ("dat", "dat_star", "fa_dat")}
SMALL |= {"arf": {"k": 3}, "mgmo": {"samples": 6, "length_window": 2}}
SMALL |= {"crf": {"choices": 3}}
TRAINED = [name for name in built_in() if not issubclass(find_method(name), Assembly)]


def parents_of(name):
    """By role, the first built-in method that will do."""
    method = find_method(name)
    return {role: min(parents_for(method, role), key=lambda n: n != "dat") for role in method.needs}


def blueprint(name, shape=None, vocabulary=VOCABULARY, parents=None, modern=False, **options):
    shape = (MODERN if modern else {}) | (shape or {})
    method, names = find_method(name), parents_of(name) | (parents or {})
    return Blueprint(
        method=method,
        shape=ModelOptions(**SHAPE | (shape or {})),
        options=method.Options(**SMALL.get(name, {}) | options),
        vocabulary_size=vocabulary,
        parents={role: blueprint(parent, shape, vocabulary) for role, parent in names.items()},
    )


def assembled(name, **parents):
    method, plans = find_method(name), {role: p.blueprint for role, p in parents.items()}
    network = method.blueprint_of(method.Options(), plans).build()
    network.to(next(parents["judge"].parameters()).dtype).inherit(parents)
    return network.eval()


def model(name, shape=None, vocabulary=VOCABULARY, **options):
    """Untrained, in float64."""
    torch.manual_seed(0)
    return blueprint(name, shape, vocabulary, **options).build().double().eval()


def sentences(count, shortest=1, longest=8, seed=0):
    rng = random.Random(seed)
    words = range(FIRST_WORD, VOCABULARY)
    return [rng.sample(words, rng.randint(shortest, longest)) for _ in range(count)]


def pairs(count, seed=0):
    """The target is the source backwards, less its first word if that is odd."""
    return [(s, s[s[0] % 2 :][::-1]) for s in sentences(count, 2, 7, seed)]


def padded(rows, spare=0):
    width = max(map(len, rows)) + spare
    return torch.tensor([[BOS, *row, EOS] + [PAD] * (width - len(row)) for row in rows])


def batch(examples, spare=0, progress=0.0, smoothing=0.1):
    source, target = (padded(side, spare) for side in zip(*examples, strict=True))
    scalars = torch.tensor([1.0, 1.0, progress, smoothing], dtype=torch.float64)
    return Batch(source, target, torch.ones(len(source), dtype=torch.bool), *scalars)


def logits(network, hidden):
    """All of them at once, which the product never holds."""
    return hidden @ network.embedding.weight.T


def translate(network, sources, batch_size=128, runtime=CPU, **decode):
    searcher = Searcher(network, network.Decode(**decode), runtime, batch_size)
    return [output.ids for output in searcher(sources)]


def restless(name, vocabulary, shape=None, **options):
    """Untrained and in fp32, with layers that outweigh the embeddings: it would otherwise write
    the token that it read, whatever the rest computed."""
    shape = {"decoder_layers": 1, "max_length": 64} | (shape or {})
    network = model(name, shape, vocabulary, **options).float()
    with torch.no_grad():
        for key, weight in network.named_parameters():
            weight *= {"input": 6, "memory": 6, "output": 2}.get(key.split(".")[-2], 1)
            if key.endswith("embedding.weight"):
                weight[MASK] = 0
            weight += 0.1 * torch.randn_like(weight) if key.endswith("bias") else 0
    return network


def compiled(network, batch_size=128, precision="fp32", lexicon=None, **decode):
    runtime = Runtime(torch.device("cpu"), compile_after=0)
    network = ready(network, precision, runtime)
    return Searcher(network, network.Decode(**decode), runtime, batch_size, lexicon)


def trainer(folder, plan, examples, runtime=CPU, validate=None, parents=None, seed=1, **options):
    if not (folder / "shard").exists():
        write_shard(folder / "shard", examples)
    torch.manual_seed(0)
    parents = parents or {role: parent.build() for role, parent in plan.parents.items()}
    defaults = {"updates": 20, "batch_tokens": 64, "lr": 5e-3, "warmup": 5, "precision": "fp32"}
    training = Training(
        blueprint=plan,
        options=TrainingOptions(**defaults | options),
        corpus=Corpus([folder / "shard"]),
        seed=seed,
        folder=folder,
        validate=validate or (lambda searcher: 0.0),
        parents=parents,
    )
    return Trainer(training, runtime)


def same_weights(one, other):
    first, second = one.state_dict(), other.state_dict()
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)
