"""The script that neural.py runs in the metrics' interpreter, where natlab is not installed.

It reads one JSON request and prints answers. If it fails, its last line on stderr says why.
Imports are late, because only scoring should pay for loading torch.
"""

import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

Rows = list[list[str]]  # source, reference, translation
Scorer = Callable[[Rows], list[float]]

# The files that make a model, each with the names that it may have.
FILES = {
    "comet": [["hparams.yaml"], ["checkpoints/model.ckpt"]],
    "bleurt": [["config.json"], ["spm.model"], ["model.safetensors", "pytorch_model.bin"]],
    "encoder": [["config.json"], ["tokenizer.json", "sentencepiece.bpe.model", "vocab.txt"]],
}
OPTIONAL = ["tokenizer_config.json", "special_tokens_map.json"]


class Refusal(Exception):
    """A failure whose message is meant for the user."""


def model_files(kind: str, folder: Path) -> list[str]:
    files = []
    for names in FILES[kind]:
        found = [folder / name for name in names if (folder / name).is_file()]
        if not found:
            raise Refusal(f"{folder} has no {' or '.join(names)}.")
        files.append(str(found[0].absolute()))
    return files


def fetch(kind: str, model: str) -> list[str]:
    if (folder := Path(model).expanduser()).is_dir():
        return model_files(kind, folder)
    from huggingface_hub import snapshot_download

    # A whole copy on disk wins: no waiting for a network, and no new revision in mid-study.
    with suppress(OSError, Refusal):
        return model_files(kind, Path(snapshot_download(model, local_files_only=True)))
    wanted = [name for names in FILES[kind] for name in names] + OPTIONAL
    return model_files(kind, Path(snapshot_download(model, allow_patterns=wanted)))


def find(metric: str, model: str) -> list[str]:
    """The model's files. Afterwards, all that scoring needs is on disk."""
    files = fetch(metric, model)
    if metric == "comet":
        import yaml

        encoder = yaml.full_load(Path(files[0]).read_bytes())["pretrained_model"]
        try:
            fetch("encoder", encoder)
        except (OSError, ValueError, Refusal) as error:
            raise Refusal(
                f"it also needs the tokeniser of '{encoder}' in HF_HOME. {error.__cause__ or error}"
            ) from None
    return files


def check_weights(wrong: set[str]) -> None:
    if wrong:
        raise Refusal(
            f"its weights do not fit it ({len(wrong)} missing or unknown, such as {min(wrong)}), "
            "so its scores would be random. Download it again, or name another model."
        )


def import_comet() -> Any:
    # COMET makes its cache's keys with this private class, which Python 3.14 replaced by a tuple.
    vars(functools).setdefault("_HashedSeq", tuple)
    import comet

    return comet


def load_comet(files: list[str], device: str, batch_size: int) -> Scorer:
    import torch

    model = import_comet().load_from_checkpoint(files[1])
    saved = torch.load(files[1], "cpu", weights_only=True, mmap=True)
    # The loader leaves missing weights random. Its strict mode would refuse the published
    # checkpoints, which hold a buffer that transformers has since dropped.
    check_weights(dict(model.named_parameters()).keys() - saved["state_dict"].keys())

    def score(rows: Rows) -> list[float]:
        return model.predict(
            [dict(zip(("src", "ref", "mt"), row, strict=True)) for row in rows],
            batch_size=batch_size,
            gpus=int(device == "cuda"),
            progress_bar=False,
            num_workers=int(torch.backends.mps.is_available()),  # on a Mac, COMET fails with 0
        ).scores

    return score


def load_bleurt(files: list[str], device: str, batch_size: int) -> Scorer:
    import torch
    from safetensors.torch import load_file
    from sentencepiece import SentencePieceProcessor
    from transformers import RemBertConfig, RemBertForSequenceClassification

    # The port is RemBERT under other names, which `from_pretrained` would leave random.
    config = json.loads(Path(files[0]).read_bytes())
    config["input_embedding_size"] = config["embedding_size"]
    model = RemBertForSequenceClassification(RemBertConfig.from_dict(config, num_labels=1))
    if files[2].endswith(".safetensors"):
        saved = load_file(files[2])
    else:
        saved = torch.load(files[2], "cpu", weights_only=True)
    weights = {
        key.replace("bleurt.", "rembert.").replace("_projection", "_hidden_mapping_in"): value
        for key, value in saved.items()
        if not key.endswith("position_ids")
    }
    check_weights(weights.keys() ^ model.state_dict().keys())
    model.load_state_dict(weights)
    model.to(device).eval()
    pieces = SentencePieceProcessor(model_file=files[1])
    start, end = pieces.piece_to_id(["[CLS]", "[SEP]"])

    def encode(row: list[str]) -> torch.Tensor:  # [time, 3] token, token type, 1 for not padding
        reference, translation = pieces.encode(row[1]), pieces.encode(row[2])
        # As in Google's BLEURT, the longer side loses its end.
        while len(reference) + len(translation) + 3 > config["max_position_embeddings"]:
            (reference if len(reference) > len(translation) else translation).pop()
        sides = [start, *reference, end], [*translation, end]
        return torch.tensor([(token, kind, 1) for kind in (0, 1) for token in sides[kind]])

    @torch.inference_mode()
    def score(rows: Rows) -> list[float]:
        scores = []
        for first in range(0, len(rows), batch_size):
            encoded = [encode(row) for row in rows[first : first + batch_size]]
            batch = torch.nn.utils.rnn.pad_sequence(encoded, batch_first=True).to(device)
            tokens, kinds, real = batch.unbind(-1)  # each [batch, time]
            output = model(input_ids=tokens, token_type_ids=kinds, attention_mask=real)
            scores += output.logits[:, 0].tolist()
        return scores

    return score


def score(
    metric: str, files: list[str], device: str, batch_size: int, chunks: list[Rows]
) -> Iterator[list[float]]:
    # Otherwise transformers calls the hub for a large tokeniser, even with `local_files_only`.
    os.environ["HF_HUB_OFFLINE"] = "1"
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise Refusal(
            f"torch {torch.__version__} in {sys.executable} finds no GPU. "
            "Score on the CPU, or give the job a GPU and that interpreter a CUDA build of torch."
        )
    scorer = (load_comet if metric == "comet" else load_bleurt)(files, device, batch_size)
    try:
        yield from map(scorer, chunks)
    except torch.cuda.OutOfMemoryError:
        raise Refusal(f"the GPU is full. Lower `{metric}: {{batch_size: {batch_size}}}`.") from None


def main() -> None:
    tasks: dict[str, Any] = {
        "versions": lambda packages: map(version, packages),
        "find": find,
        "score": score,
    }
    request = json.load(sys.stdin)
    try:
        for answer in tasks[request.pop("task")](**request):
            print("\nanswer", json.dumps(answer), flush=True)
    except Exception as error:
        # The hub's own message is vague; its cause has the server's reply.
        cause = error.__cause__ or error
        kind = "" if isinstance(cause, Refusal) else f"{type(cause).__name__}: "
        sys.exit("\n" + kind + " ".join(str(cause).split()))


if __name__ == "__main__":
    main()
