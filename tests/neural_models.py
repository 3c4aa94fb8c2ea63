"""Build tiny random COMET and BLEURT models, in the published layouts, with no network.

    .venv-neural/bin/python tests/neural_models.py FOLDER [SEGMENTS.json]

FOLDER/comet and FOLDER/bleurt can be named as models; COMET's reads FOLDER/encoder. The other
folders are variants. Given [source, reference, translation] rows, FOLDER/expected.json gets the
scores of the models' own libraries, times 100.
"""

import json
import runpy
import shutil
import string
import sys
from pathlib import Path

import pytorch_lightning
import sentencepiece
import torch
import yaml
from bleurt_pytorch import BleurtConfig, BleurtForSequenceClassification
from bleurt_pytorch.bleurt.tokenization_bleurt_sp import BleurtSPTokenizer
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import XLMRobertaConfig, XLMRobertaTokenizerFast

WORKER = Path(__file__).resolve().parents[1] / "src/natlab/evaluation/neural_worker.py"
COMET = runpy.run_path(str(WORKER))["import_comet"]()
LETTERS = string.ascii_letters + string.digits + ".,!?"
# Large initial weights make scores depend clearly on every token.
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.3,
}


def build_comet(root):
    encoder = root / "encoder"
    # Past 100,000 pieces, as in the real tokeniser, transformers asks the hub about the model.
    names = ["<s>", "<pad>", "</s>", "<unk>", "▁", *LETTERS, *(f"#{n}" for n in range(100_000))]
    pieces = Tokenizer(models.Unigram([(name, -1.0) for name in names], unk_id=3))
    pieces.pre_tokenizer = pre_tokenizers.Metaspace()
    pieces.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokeniser = XLMRobertaTokenizerFast(tokenizer_object=pieces)
    tokeniser.save_pretrained(encoder)
    config = XLMRobertaConfig(vocab_size=len(tokeniser), max_position_embeddings=514, **SIZES)
    config.save_pretrained(encoder)
    model = COMET.models.RegressionMetric(
        pretrained_model=str(encoder), hidden_sizes=[8], load_pretrained_weights=False
    )
    # The published checkpoints hold this buffer, which a strict load refuses.
    weights = model.state_dict() | {"encoder.model.embeddings.position_ids": torch.arange(514)}

    def save(name, weights, **changes):
        settings = dict(model.hparams) | changes
        (root / name / "checkpoints").mkdir(parents=True)
        (root / name / "hparams.yaml").write_text(yaml.safe_dump(settings))
        checkpoint = {
            "state_dict": weights,
            "hyper_parameters": settings,
            "pytorch-lightning_version": pytorch_lightning.__version__,
        }
        torch.save(checkpoint, root / name / "checkpoints/model.ckpt")

    save("comet", weights)
    save("comet-hub", weights, pretrained_model="tiny/encoder")
    save("comet-headless", {k: v for k, v in weights.items() if "estimator" not in k})


def build_bleurt(root):
    folder = root / "bleurt"
    folder.mkdir()
    with (folder / "spm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([" ".join(LETTERS)]),
            model_writer=file,
            hard_vocab_limit=False,
            control_symbols="[CLS],[SEP],[MASK]",
            pad_id=0,
            pad_piece="[PAD]",
            unk_id=3,
            unk_piece="[UNK]",
            num_threads=1,
            minloglevel=2,
        )
    tokeniser = BleurtSPTokenizer(str(folder / "spm.model"))
    config = BleurtConfig(vocab_size=len(tokeniser), embedding_size=8, **SIZES)
    model = BleurtForSequenceClassification(config)
    model.save_pretrained(folder, safe_serialization=False)
    weights = {key: value.contiguous() for key, value in model.state_dict().items()}
    variants = {
        "bleurt-plus-one": weights | {"classifier.bias": weights["classifier.bias"] + 0.01},
        "bleurt-headless": {k: v for k, v in weights.items() if "classifier" not in k},
    }
    for name, changed in variants.items():
        shutil.copytree(folder, root / name, ignore=shutil.ignore_patterns("*.bin"))
        save_file(changed, root / name / "model.safetensors")


def library_scores(root, rows):
    comet = COMET.load_from_checkpoint(root / "comet/checkpoints/model.ckpt")
    samples = [{"src": source, "ref": reference, "mt": text} for source, reference, text in rows]
    bleurt = BleurtForSequenceClassification.from_pretrained(root / "bleurt").eval()
    tokeniser = BleurtSPTokenizer(str(root / "bleurt/spm.model"))
    pairs = [(reference, text) for _, reference, text in rows]
    batch = tokeniser(pairs, padding=True, truncation=True, max_length=512, return_tensors="pt")
    scores = {
        "comet": comet.predict(samples, batch_size=1, gpus=0, progress_bar=False).scores,
        "bleurt": bleurt(**batch).logits.flatten().tolist(),
    }
    return {metric: [100 * value for value in values] for metric, values in scores.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    root = Path(sys.argv[1]).resolve()
    build_comet(root)
    build_bleurt(root)
    if len(sys.argv) > 2:
        scores = library_scores(root, json.loads(Path(sys.argv[2]).read_bytes()))
        (root / "expected.json").write_text(json.dumps(scores))
