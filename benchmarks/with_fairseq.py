"""fairseq, through its own trainer and generators. This runs in the peers' environment."""

import os
import time
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from fairseq import options, tasks, utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.iterative_refinement_generator import IterativeRefinementGenerator
from fairseq.sequence_generator import SequenceGenerator
from fairseq.trainer import Trainer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks.job import Job, Pass, Turns, time_job
from natlab.data import vocabulary as ours
from natlab.engine.device import DTYPES, KERNEL_CACHES, open_runtime

# natlab keeps few kernels, to save memory. The peer keeps them all, which is the faster way.
os.environ.update(dict.fromkeys(KERNEL_CACHES, "16384"))

BOS, PAD, EOS, SPECIALS = 0, 1, 2, 4
EDITING = "--task translation_lev --criterion nat_loss"
PARALLEL = f"{EDITING} --pred-length-offset"
METHODS = {
    "at": "--arch transformer --task translation --criterion label_smoothed_cross_entropy",
    "nat": f"--arch nonautoregressive_transformer --noise full_mask {PARALLEL}",
    "cmlm": f"--arch cmlm_transformer --noise random_mask {PARALLEL}",
    "levenshtein": f"--arch levenshtein_transformer --noise random_delete {EDITING}",
}
# natlab's defaults.
SHARED = """-s de -t en --share-all-embeddings --dropout 0.1 --label-smoothing 0.1
    --optimizer adam --adam-betas (0.9,0.98) --weight-decay 0.01
    --lr 5e-4 --lr-scheduler inverse_sqrt --warmup-updates 4000 --max-tokens 32768
    --distributed-world-size 1"""
# A low first scale, so that no update is skipped for overflow.
PRECISIONS = {"fp32": "", "bf16": "--bf16", "fp16": "--fp16 --fp16-init-scale 1"}


def measure(job: Job) -> Turns:
    # natlab's settings for the allocator, the kernel cache and cuDNN help fairseq too.
    open_runtime(job.machine.device)
    torch.set_num_threads(job.machine.threads)
    torch.manual_seed(0)
    warnings.simplefilter("ignore")
    return time_job("fairseq", _training if job.decode is None else _decoding, job)


def _build(job: Job) -> tuple[Any, Any, Any]:
    flags = f"{METHODS[job.method]} {SHARED} {PRECISIONS[job.precision]}"
    return _from_flags(flags, job.shape, job.vocabulary, job.machine.device)


def _from_flags(
    flags: str, shape: dict[str, Any], vocabulary: int, device: str
) -> tuple[Any, Any, Any]:
    """The configuration, the task and the model."""
    for side in ("encoder", "decoder"):
        flags += f""" --{side}-layers {shape[f"{side}_layers"]} --{side}-embed-dim {shape["dim"]}
            --{side}-ffn-embed-dim {shape["ffn"]} --{side}-attention-heads {shape["heads"]}
            --{side}-normalize-before"""
    with TemporaryDirectory() as folder:
        words = "".join(f"{index} 1\n" for index in range(SPECIALS, vocabulary))
        for language in ("de", "en"):
            Path(folder, f"dict.{language}.txt").write_text(words)
        args = options.parse_args_and_arch(options.get_training_parser(), [folder, *flags.split()])
        args.cpu, args.tpu = device == "cpu", False  # --bf16 would ask for a TPU
        config = convert_namespace_to_omegaconf(args)
        task = tasks.setup_task(config.task)
    return config, task, task.build_model(config.model)


def _padded(rows: list[list[int]], before: list[int], after: list[int]) -> Tensor:
    return pad_sequence([torch.tensor([*before, *row, *after]) for row in rows], True, PAD)


def _samples(job: Job) -> list[dict[str, Any]]:
    """Ready on the host, as its loader's workers would leave them. Its AT needs no BOS."""
    samples, start = [], [] if job.method == "at" else [BOS]
    for batch in job.batches:
        sources, targets = map(list, zip(*batch, strict=True))
        source = _padded(sources, start, [EOS])
        given = {"src_tokens": source, "src_lengths": (source != PAD).sum(1)}
        if job.decode is None:
            given["prev_output_tokens"] = _padded(targets, [EOS], [])
        samples.append(
            {
                "id": torch.arange(len(batch)),
                "nsentences": len(batch),
                "ntokens": sum(len(target) + 1 for target in targets),
                "net_input": given,
                "target": _padded(targets, start, [EOS]),
            }
        )
    return samples


def _training(job: Job) -> tuple[Pass, str]:
    config, task, model = _build(job)
    trainer = Trainer(config, task, model, task.build_criterion(config.criterion))
    samples = _samples(job)

    def run() -> int:
        before = trainer.get_num_updates()
        for sample in samples:
            trainer.train_step([sample])
        if trainer.cuda:
            torch.cuda.synchronize()
        assert trainer.get_num_updates() - before == len(samples), "an update was skipped"
        return sum(sample["ntokens"] for sample in samples)

    return run, job.precision


def _decoding(job: Job) -> tuple[Pass, str]:
    config, task, model = _build(job)
    model.to(job.machine.device, DTYPES[job.precision]).prepare_for_inference_(config)
    samples, passes = _samples(job), job.decode.get("iterations", 1)
    if job.method == "at":
        generator = SequenceGenerator([model], task.tgt_dict, job.decode["beam"])
    else:
        generator = IterativeRefinementGenerator(task.tgt_dict, max_iter=passes - 1, adaptive=False)
        # The length predictor still runs, and then the source's length wins.
        predict = model.decoder.forward_length
        bias = 1000 * (torch.arange(256, device=job.machine.device) == 128)
        model.decoder.forward_length = lambda **given: predict(**given) + bias

    @torch.inference_mode()
    def run() -> int:
        tokens = 0
        for sample in samples:
            given = {"net_input": sample["net_input"]}
            given = given if job.machine.device == "cpu" else utils.move_to_cuda(given)
            if job.method == "at":
                generator.min_len = generator.max_len_b = sample["target"].shape[1] - 1
            best = [found[0] for found in generator.generate([model], given)]
            assert job.method == "at" or best[0]["steps"] + 1 == passes
            ids = torch.stack([found["tokens"] for found in best]).tolist()
            tokens += sum(len(row) - (job.method != "at") for row in ids)  # less BOS
        assert tokens == job.tokens
        return tokens

    return run, job.precision


def _theirs(ids: np.ndarray) -> Tensor:
    """natlab's ids as fairseq's. It has two fewer special ones, and PAD and BOS change places."""
    given = torch.as_tensor(ids)
    words = given - (ours.FIRST_WORD - SPECIALS) * (given >= ours.FIRST_WORD)
    return words.masked_fill(given == ours.PAD, PAD).masked_fill(given == ours.BOS, BOS)


def _net_input(source: Tensor) -> dict[str, Any]:
    return {"net_input": {"src_tokens": source, "src_lengths": (source != PAD).sum(1)}}


def train_and_translate(
    method: str,
    settings: dict[str, Any],  # natlab's: of the model, the training and CMLM's search
    vocabulary: int,
    batches: list[tuple[np.ndarray, np.ndarray]],
    sources: list[list[int]],
) -> tuple[list[list[int]], float]:
    """In natlab's ids. Also returns the CPU seconds that an update took."""
    open_runtime("cpu")
    torch.manual_seed(settings["seed"])
    warnings.simplefilter("ignore")
    flags = """--seed {seed} --dropout {dropout} --label-smoothing {label_smoothing} --lr {lr}
        --lr-scheduler polynomial_decay --warmup-updates {warmup} --total-num-update {updates}"""
    flags = f"{METHODS[method]} {SHARED} {flags.format(**settings)}"
    shift = ours.FIRST_WORD - SPECIALS
    config, task, model = _from_flags(flags, settings, vocabulary - shift, "cpu")
    trainer = Trainer(config, task, model, task.build_criterion(config.criterion))
    began = time.process_time()
    with redirect_stdout(None):  # it says at every call that its edit distance runs on the CPU
        for source, target in (map(_theirs, batch) for batch in batches):
            sizes = {"nsentences": len(target), "ntokens": int((target != PAD).sum())}
            trainer.train_step([{**_net_input(source), "target": target, **sizes}])
    seconds = (time.process_time() - began) / len(batches)
    assert trainer.get_num_updates() == len(batches), "an update was skipped"

    # Stopping when two passes agree would leave masks in CMLM's short sentences.
    search = {"beam_size": settings["length_beam"], "adaptive": False} if method == "cmlm" else {}
    generator = IterativeRefinementGenerator(
        task.tgt_dict, max_iter=settings["iterations"] - 1, **search
    )
    model.prepare_for_inference_(config)
    found, order = {}, sorted(range(len(sources)), key=lambda index: len(sources[index]))
    for rows in torch.tensor(order).split(64):
        padded = [torch.tensor([ours.BOS, *sources[row], ours.EOS]) for row in rows]
        given = _net_input(_theirs(pad_sequence(padded, True, ours.PAD).numpy()))
        for row, (best, *_) in zip(rows.tolist(), generator.generate([model], given), strict=True):
            found[row] = [token + shift for token in best["tokens"].tolist() if token >= SPECIALS]
    return [found[row] for row in range(len(sources))], seconds
