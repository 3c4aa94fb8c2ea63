"""Real fairseq, as a user runs it: prepare, train and decode. It runs in the peers' environment.

The folder holds train and test text in pieces, and models.json with each model's flags.
"""

import json
import logging
import sys
import warnings
from contextlib import chdir
from pathlib import Path

import torch
from fairseq import checkpoint_utils, options
from fairseq.dataclass.configs import GenerationConfig
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_cli import preprocess, train

SEARCHES = {
    "transformer": {"greedy": {"beam": 1, "max_len_b": 40}},
    "nonautoregressive_transformer": {"greedy": {"iter_decode_max_iter": 0}},
    "cmlm_transformer": {
        "greedy": {"iter_decode_max_iter": 0},
        "refined": {"iter_decode_max_iter": 3, "iter_decode_force_max_iter": True},
    },
}


@torch.no_grad()
def answers(name):
    (model,), config, task = checkpoint_utils.load_model_ensemble_and_task([f"{name}.pt"])
    task.load_dataset("test")
    pairs = task.dataset("test")
    # With padding on the left, fairseq copies the padding in place of a source's last tokens.
    pairs.left_pad_source = not getattr(config.model, "src_embedding_copy", False)
    batch = pairs.collater([pairs[index] for index in range(len(pairs))])
    given, target, order = batch["net_input"], batch["target"], batch["id"].argsort()
    found = {"target": target[order], "symbols": task.tgt_dict.symbols}
    model.eval()
    if config.model.arch == "transformer":
        found["logits"] = model(**given)[0][order]
    else:
        masked = task.inject_noise(target)
        out = model(given["src_tokens"], given["src_lengths"], masked, target)
        found |= {"logits": out["word_ins"]["out"][order], "masked": masked[order]}
        found["lengths"] = out["length"]["out"][order]
    for search, settings in SEARCHES[config.model.arch].items():
        generator = task.build_generator([model], GenerationConfig(**settings))
        best = task.inference_step(generator, [model], batch)
        found[search] = [task.tgt_dict.string(best[row][0]["tokens"]) for row in order]
    return found


def main():
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    for data, flags in [("joined", ["--joined-dictionary"]), ("apart", ["--thresholdtgt", "30"])]:
        flags += ["-s", "de", "-t", "en", "--destdir", data]
        flags += ["--trainpref", "train", "--testpref", "test"]
        preprocess.main(options.get_preprocessing_parser().parse_args(flags))
    for name, flags in json.loads(Path("models.json").read_text()).items():
        flags = [*flags.split(), "--save-dir", name]
        parsed = options.parse_args_and_arch(options.get_training_parser(), flags)
        train.main(convert_namespace_to_omegaconf(parsed))
        Path(name, "checkpoint_last.pt").rename(f"{name}.pt")
        torch.save(answers(name), f"{name}.answers")
    # As scripts do that load a checkpoint and save it again: its settings are then OmegaConf's.
    torch.save(checkpoint_utils.load_checkpoint_to_cpu(f"{name}.pt"), "saved-again.pt")


if __name__ == "__main__":
    with chdir(sys.argv[1]):
        main()
