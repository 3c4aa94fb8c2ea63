"""Quick timings of the work that the peers' figures are for, on random sentences."""

import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from statistics import NormalDist, median

import numpy as np
import torch

from natlab.data.vocabulary import FIRST_WORD
from natlab.doctor import peers, toy
from natlab.doctor.check import Finding, Status, Visit, verdict
from natlab.doctor.decoding import decoding_runtime, described
from natlab.doctor.networks import blueprint_of, with_forced_lengths
from natlab.engine.decode import Searcher
from natlab.engine.device import ready
from natlab.methods import find_method
from natlab.methods.base import Blueprint

METHODS = list(dict.fromkeys(figure.method for figure in peers.GPU))
BASE = {"encoder_layers": 6, "decoder_layers": 6, "dim": 512, "ffn": 2048, "heads": 8}, 32768
SMALL = {"encoder_layers": 3, "decoder_layers": 3, "dim": 128, "ffn": 512, "heads": 4}, 4096
LOG_LENGTH = NormalDist(3.05, 0.52)  # as in news: 24 tokens on average, and a long tail
SECONDS, PASSES = 2.0, 3  # of a timing, at least


def check(name: str, training: bool, visit: Visit) -> Iterator[Finding]:
    known = peers.GPU if visit.on_gpu else peers.CPU
    figures = [f for f in known if f.method == name and (f.decode is None) == training]
    if not figures:
        yield Finding(Status.SKIPPED, "it is timed on a GPU only")
    for figure in figures:
        yield (_training if training else _decoding)(visit, figure)


def _blueprint(visit: Visit, name: str) -> Blueprint:
    size = (toy.TINY, toy.VOCABULARY) if visit.tiny else BASE if visit.on_gpu else SMALL
    return blueprint_of(find_method(name), *size)


def _lengths(count: int) -> np.ndarray:
    """Evenly spread over the distribution, so that a few stand for it."""
    return np.exp([LOG_LENGTH.inv_cdf((n + 0.5) / count) for n in range(count)]).round().astype(int)


def _sentences(lengths: np.ndarray, plan: Blueprint, seed: int = 0) -> list[list[int]]:
    ids = np.random.default_rng(seed).integers(FIRST_WORD, plan.vocabulary_size, lengths.sum())
    return [part.tolist() for part in np.split(ids, lengths.cumsum()[:-1])]


def _rate(visit: Visit, run: Callable[[], int]) -> float:
    """`run` does a pass, waits for the device and counts its work. The first pass captures, and
    the second checks the captures. A slow device does fewer passes."""
    for _ in range(2 if visit.runtime.graphs else 1):
        run()
    rates, spent = list[float](), 0.0
    while True:
        began = time.perf_counter()
        count, seconds = run(), time.perf_counter() - began
        rates.append(count / seconds)
        spent += seconds
        if spent >= SECONDS * (1 if len(rates) >= PASSES else 2) or visit.tiny:
            return median(rates)


def _beside(visit: Visit, figure: peers.Figure, rate: float) -> str:
    def spelt(value: float) -> str:
        if figure.size == 1:
            return f"{1000 / value:.2f} ms"
        return f"{value:,.0f} {'tokens' if figure.decode is None else 'sentences'}/s"

    if visit.tiny:
        return f"{spelt(rate)}, at a size that no peer was timed at"
    return f"{spelt(rate)}; {figure.tool}: {spelt(figure.rate)} on {figure.hardware}"


def _training(visit: Visit, figure: peers.Figure) -> Finding:
    plan, lengths = _blueprint(visit, figure.method), _lengths(20 if visit.tiny else 50_000)
    others = lengths * np.random.default_rng(0).lognormal(0, 0.15, len(lengths))
    targets = _sentences(others.round().astype(int), plan, seed=1)
    examples = zip(_sentences(lengths, plan), targets, strict=True)
    trainer = toy.trainer(visit, plan, examples, visit.runtime, batch_tokens=figure.size)
    batches = list(islice(trainer.stream, 1 if visit.tiny else 8))
    trainer.stream = cycle(batches)

    def run() -> int:
        before = trainer.tokens
        for _ in batches:
            trainer.update()
        trainer.optimiser.steps.item()  # which waits for the device
        return trainer.tokens - before

    text = f"{visit.usual(training=True)}, {figure.size:,} tokens: "
    text += _beside(visit, figure, _rate(visit, run))
    if visit.on_gpu:
        text += f"; {torch.cuda.max_memory_reserved() / 2**30:.1f} GiB at the peak"
    finite = trainer.optimiser.steps.item() > trainer.optimiser.skipped.item()
    return verdict(finite, text if finite else "most of its gradients were not finite")


def _decoding(visit: Visit, figure: peers.Figure) -> Finding:
    plan, runtime = _blueprint(visit, figure.method), decoding_runtime(visit)
    precision = visit.usual(training=False) if visit.on_gpu else "int8"
    torch.set_num_threads(1)
    model = ready(with_forced_lengths(plan), precision, runtime)
    searcher = Searcher(model, model.Decode(**figure.decode or {}), runtime, figure.size)
    # Each batch holds one length, as in a sorted file. Under 10, mask-predict would skip passes.
    lengths = _lengths(1 if visit.tiny else 16 if figure.size == 1 else 8).clip(10)
    batches = [_sentences(np.full(figure.size, length), plan) for length in lengths]
    rate = _rate(visit, lambda: sum(len(searcher(sources)) for sources in batches))
    options = [f"{key}={value}" for key, value in (figure.decode or {}).items()]
    labels = [precision, *options, f"batch {figure.size}"]
    return described(searcher, labels, _beside(visit, figure, rate))
