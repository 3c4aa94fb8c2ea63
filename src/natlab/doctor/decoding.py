"""Decoding with a method, and holding its translations against the plain route's."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from difflib import SequenceMatcher
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from natlab.doctor import toy
from natlab.doctor.check import Finding, Status, Visit, verdict
from natlab.doctor.routes import gave_up
from natlab.engine.decode import Searcher
from natlab.engine.device import DTYPES, Runtime, ready
from natlab.methods.base import Method

# Beside each method's usual search, those that run other kernels or another loop.
OTHERS: dict[str, list[dict[str, Any]]] = {
    "at": [{"beam": 1}],
    "ctc": [{"beam": 4}],
    "dat": [{"search": "joint_viterbi"}, {"search": "beam", "beam": 8}],
}
PASSES = 3  # over the sources: to capture, to check the captures, and to replay them
NEAR_TIES = 0.02  # the share of words that may differ in fp32
type Lines = list[list[int]]


def decoding_runtime(visit: Visit) -> Runtime:
    """Compiling for a CPU is slow, and takes packages that a GPU's node may lack."""
    compiles = not visit.tiny and all(map(find_spec, ["onnx", "onnxruntime", "onnxscript"]))
    return visit.runtime if compiles else replace(visit.runtime, compile_after=None)


def translations(searcher: Searcher, sources: Sequence[Sequence[int]]) -> Lines:
    for _ in range(PASSES if searcher.runtime.graphs else 1):
        outputs = searcher(sources)
    return [output.ids for output in outputs]


def differing(found: Lines, expected: Lines) -> float:
    """The share of words that the two do not have in common."""
    lines = zip(found, expected, strict=True)
    return 1 - fmean(SequenceMatcher(None, *pair, autojunk=False).ratio() for pair in lines)


def described(searcher: Searcher, labels: list[str], text: str, sound: bool = True) -> Finding:
    """On a CPU, each search has a route of its own. A GPU's is the process's, and is told later."""
    own = [] if searcher.runtime.graphs else [searcher.route.name]
    finding = verdict(sound, f"{', '.join(labels + own)}: {text}")
    slower = sound and gave_up(searcher.route.label or "")
    return finding._replace(status=Status.FALLBACK) if slower else finding


def check(name: str, visit: Visit) -> Iterator[Finding]:
    model, lengths = toy.model(visit, name), toy.lengths(visit)
    sources = [source for source, _ in toy.pairs(lengths * 8, seed=2)]
    for decode in [{}, *OTHERS.get(name, [])]:
        yield from _search(visit, model, decode, sources)


def _search(
    visit: Visit, model: Method, decode: Mapping[str, Any], sources: Sequence[Sequence[int]]
) -> Iterator[Finding]:
    options, runtime = model.Decode(**decode), decoding_runtime(visit)

    def plainly(precision: str) -> Lines:
        if precision == "int8":  # which PyTorch runs only where shapes follow the data
            cpu = replace(runtime, compile_after=None)
            network = ready(deepcopy(model), precision, cpu)
            return translations(Searcher(network, options, cpu, 16), sources)
        with toy.plain() as cpu:
            network = deepcopy(model).to(DTYPES[precision])
            return translations(Searcher(network, options, cpu, 16), sources)

    expected = plainly("fp32")
    for precision in ("fp32", visit.usual(training=False) if visit.on_gpu else "int8"):
        searcher = Searcher(ready(deepcopy(model), precision, runtime), options, runtime, 16)
        share, limit = differing(translations(searcher, sources), expected), NEAR_TIES
        if precision != "fp32":  # a model that is unsure changes its words with any rounding
            limit = min(0.2 + 2 * differing(plainly(precision), expected), 0.6)
        labels = [precision, *(f"{key}={value}" for key, value in decode.items())]
        text = f"{share:.1%} of its words differ from the plain route's (limit {limit:.0%})"
        yield described(searcher, labels, text, share <= limit)
