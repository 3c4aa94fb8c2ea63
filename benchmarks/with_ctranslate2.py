"""CTranslate2's AT, with random weights. This runs in the peers' environment."""

from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ctranslate2 import Translator
from ctranslate2.specs import TransformerSpec

from benchmarks.job import Job, Pass, Turns, time_job
from natlab.engine.device import open_runtime

TYPES = {"fp32": "float32", "fp16": "float16", "int8": "int8_float32"}


def measure(job: Job) -> Turns:
    open_runtime("cpu")  # for natlab's settings of the allocator and the kernel cache
    return time_job("CTranslate2", _decoding, job)


def _specification(job: Job) -> TransformerSpec:
    shape, rng = job.shape, np.random.default_rng(0)
    dim, ffn, layers = shape["dim"], shape["ffn"], ("encoder_layers", "decoder_layers")
    spec = TransformerSpec.from_config(tuple(shape[name] for name in layers), shape["heads"])

    def matrix(rows: int, columns: int) -> np.ndarray:
        return rng.standard_normal((rows, columns), np.float32) * columns**-0.5

    def fill(norm: Any, *linears: tuple[Any, int, int]) -> None:
        norm.gamma, norm.beta = np.ones(dim, np.float32), np.zeros(dim, np.float32)
        for linear, rows, columns in linears:
            linear.weight, linear.bias = matrix(rows, columns), np.zeros(rows, np.float32)

    def attention(block: Any, *parts: int) -> None:
        fill(
            block.layer_norm, *((x, n * dim, dim) for x, n in zip(block.linear, parts, strict=True))
        )

    table = spec.decoder.projection.weight = matrix(job.vocabulary, dim)
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = table
    for stack in (spec.encoder, spec.decoder):
        fill(stack.layer_norm)
        for layer in stack.layer:
            attention(layer.self_attention, 3, 1)
            fill(
                layer.ffn.layer_norm, (layer.ffn.linear_0, ffn, dim), (layer.ffn.linear_1, dim, ffn)
            )
    for layer in spec.decoder.layer:
        attention(layer.attention, 1, 2, 1)
    words = ["<s>", "</s>", "<unk>", *map(str, range(3, job.vocabulary))]
    spec.register_source_vocabulary(words)
    spec.register_target_vocabulary(words)
    spec.validate()
    spec.optimize()
    return spec


def _decoding(job: Job) -> tuple[Pass, str]:
    with TemporaryDirectory() as folder:
        _specification(job).save(folder)
        translator = Translator(
            folder,
            job.machine.device,
            compute_type=TYPES[job.precision],
            intra_threads=job.machine.threads,
        )
    batches = [[[*map(str, source), "</s>"] for source, _ in batch] for batch in job.batches]

    def run() -> int:
        tokens = 0
        for sources in batches:
            # It stops at the limit without an EOS, so one more word stands for that step.
            length = len(sources[0])
            results = translator.translate_batch(
                sources,
                beam_size=job.decode["beam"],
                min_decoding_length=length,
                max_decoding_length=length,
            )
            tokens += sum(len(result.hypotheses[0]) for result in results)
        assert tokens == job.tokens
        return tokens

    return run, job.precision
