"""COMET and BLEURT. COMET needs an old transformers, so both run in an interpreter of their own."""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from natlab.errors import UserError
from natlab.evaluation.cache import ScoreCache, Segment
from natlab.files import digest

Metric = Literal["comet", "bleurt"]

MODELS = {"comet": "Unbabel/wmt22-comet-da", "bleurt": "lucadiliello/BLEURT-20"}
# The first package of each is the one that computes the score.
PACKAGES = {"comet": ["unbabel-comet"], "bleurt": ["transformers", "torch", "sentencepiece"]}
INSTALL = {
    # COMET's own requirements include releases that Python 3.14 cannot run.
    "comet": "pip install 'transformers<5' pytorch-lightning entmax pandas protobuf scipy "
    "sentencepiece && pip install --no-deps unbabel-comet",
    "bleurt": "pip install transformers torch sentencepiece",
}
WORKER = Path(__file__).with_name("neural_worker.py")
CHECKOUT = Path(__file__).resolve().parents[3]
CHUNK = 16  # batches between writes to the cache


@dataclass(frozen=True, kw_only=True)
class NeuralOptions:
    model: str | None = None  # a hub name or a folder; None is the metric's usual model
    python: str | None = None  # the interpreter; None is the one that `make neural` builds
    batch_size: int = 32  # sentences

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise ValueError("batch_size must be at least 1")


def _interpreter(options: NeuralOptions) -> str:
    if options.python:
        return str(Path(options.python).expanduser())
    built = (root / ".venv-neural/bin/python" for root in (Path.cwd(), CHECKOUT))
    return str(next(filter(Path.exists, built), sys.executable))


def _without_secrets(text: str) -> str:
    """Libraries quote URLs and headers in their errors."""
    for name, value in os.environ.items():
        if name.endswith("_TOKEN") and value.strip():
            text = text.replace(value.strip(), "***")
    text = re.sub(r"://\S*@", "://***@", text)
    return re.sub(r"(\?)\w[\w-]*=\S+|(Bearer )\S+|\b(hf_)[A-Za-z0-9]{20,}", r"\1\2\3***", text)


def _ask(options: NeuralOptions, failure: str, **request: Any) -> Generator[Any, None, None]:
    """The worker's answers as they come. If it fails, the message is `failure` and the cause."""
    # Lightning would take Slurm's variables to mean a distributed job.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SLURM_")}
    environment["PYTHONSAFEPATH"] = "1"  # the worker's neighbours must not shadow libraries
    with tempfile.TemporaryFile() as question, tempfile.TemporaryFile() as log:
        question.write(json.dumps(request).encode())
        question.seek(0)
        command, pipe = [_interpreter(options), str(WORKER)], subprocess.PIPE
        try:
            worker = subprocess.Popen(
                command, stdin=question, stdout=pipe, stderr=log, env=environment, text=True
            )
        except OSError as error:
            raise UserError(_without_secrets(f"{failure}\nCause: {error}")) from None
        with worker:
            try:
                for line in worker.stdout or ():
                    if line.startswith("answer "):  # libraries print too
                        yield json.loads(line.removeprefix("answer "))
                status = worker.wait()
            finally:
                worker.kill()
        if status:
            log.seek(0)
            cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            if status < 0:
                cause = f"killed by signal {-status}, perhaps for lack of memory."
            raise UserError(_without_secrets(f"{failure}\nCause: {cause}")[:2000])


def _library(metric: Metric, options: NeuralOptions) -> str:
    """The name and version of the package that computes the metric."""
    names = PACKAGES[metric]
    failure = (
        f"{metric.upper()} cannot run with the interpreter {_interpreter(options)}. "
        f"Run `make neural`. Or make a virtual environment, run `{INSTALL[metric]}` in it, "
        f"and name its interpreter in the study: `{metric}: {{python: ...}}`."
    )
    versions = list(_ask(options, failure, task="versions", packages=names))
    if not versions:
        raise UserError(_without_secrets(f"{failure}\nCause: it is not a Python interpreter."))
    return f"{names[0]}:{versions[0]}"


def check_neural(metric: Metric, options: NeuralOptions) -> None:
    """Fail now, not after training, if the interpreter or its packages are missing."""
    _library(metric, options)


def neural_scores(
    metric: Metric, segments: Sequence[Segment], options: NeuralOptions, cache: Path, device: str
) -> tuple[list[float], str]:
    """Each segment's score times 100, and a signature. `cache` is a ScoreCache's folder.

    With no segments, it only downloads the model, for a later job that has no network.
    """
    name, model = metric.upper(), options.model or MODELS[metric]
    if any(segment.reference is None for segment in segments):
        raise UserError(f"{name} needs a reference for every translation.")
    if metric == "bleurt":  # it never reads the source, so that must not tell segments apart
        segments = [segment._replace(source=None) for segment in segments]
    elif any(segment.source is None for segment in segments):
        raise UserError(f"{name} needs a source for every translation.")

    library = _library(metric, options)
    failure = (
        f"Cannot get the {name} model '{model}' from a folder or the Hugging Face hub. "
        "Check the name, and set HF_TOKEN if the model is gated. Without a network, score once "
        "where there is one and share its HF_HOME, or name a folder with the model's files in "
        f"the study: `{metric}: {{model: ...}}`."
    )
    files = list(_ask(options, failure, task="find", metric=metric, model=model))
    weights = digest(*map(Path, files))
    known = ScoreCache(cache, [metric, library, weights])
    scores = known.get(set(segments))

    # Similar lengths share a batch, which saves padding. The longest are first to fail early.
    todo = [segment for segment in dict.fromkeys(segments) if segment not in scores]
    todo.sort(key=lambda segment: -sum(len(text or "") for text in segment))
    size = CHUNK * options.batch_size
    if chunks := [todo[start : start + size] for start in range(0, len(todo), size)]:
        failure = f"{name} could not score with the model '{model}'."
        job = {"metric": metric, "files": files, "device": device, "batch_size": options.batch_size}
        with closing(_ask(options, failure, task="score", chunks=chunks, **job)) as answers:
            for chunk, values in zip(chunks, answers, strict=True):
                if not all(map(math.isfinite, values)):
                    raise UserError(f"{failure} It gives no finite score: download it again.")
                new = {segment: 100 * value for segment, value in zip(chunk, values, strict=True)}
                known.put(new)
                scores |= new
    signature = f"model:{model}|sha256:{weights[:16]}|{library}"
    return [scores[segment] for segment in segments], signature
