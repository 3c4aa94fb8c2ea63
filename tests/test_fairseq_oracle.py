"""Imported models against real fairseq, on tiny models that it has trained."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest
import torch
from sacremoses import MosesDetokenizer, MosesTokenizer
from subword_nmt.apply_bpe import BPE
from torch.nn.utils.rnn import pad_sequence

import natlab
from benchmarks.process import PEERS
from natlab.data.bpe import learn_codes
from natlab.data.codec import Codec
from natlab.data.vocabulary import BOS, EOS, MASK, PAD
from natlab.engine.route import COMPILED
from natlab.engine.saved import load_model
from natlab.files import write_lines
from natlab.importers.fairseq import import_model
from natlab.importers.fairseq.text import TextFiles

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PEERS.exists(), reason="needs fairseq: make .venv-peers/.installed"),
]

WORDS = {
    "Hund": "dog's", "Katze": "cat", "rennt": "runs", "&": "and", "Eis-Tee": "ice-tea",
    "Haus": "house", "klein": "small", "grün": "green", "Ball": "ball", "springt": "jumps",
}  # fmt: skip
TRAINING = """--encoder-layers 2 --decoder-layers 2 --encoder-embed-dim 32 --decoder-embed-dim 32
    --encoder-ffn-embed-dim 48 --encoder-attention-heads 2 --decoder-attention-heads 2 --cpu
    --optimizer adam --lr 8e-3 --lr-scheduler inverse_sqrt --warmup-updates 20 --max-update 120
    --max-tokens 400 --dropout 0 --label-smoothing 0.1 --num-workers 0 --disable-validation
    --save-interval 1000 --no-epoch-checkpoints --no-progress-bar"""
AT = "--arch transformer --criterion label_smoothed_cross_entropy"
PARALLEL = "--task translation_lev --criterion nat_loss"
NAT = f"--arch nonautoregressive_transformer --noise full_mask {PARALLEL}"
CMLM = f"--arch cmlm_transformer --noise random_mask {PARALLEL}"
PRE = "--encoder-normalize-before --decoder-normalize-before"
LEARNED = "--encoder-learned-pos --decoder-learned-pos"
MODELS = {
    "at-tied": f"joined {AT} --share-all-embeddings",
    "at-untied": f"apart {AT} {PRE} {LEARNED} --activation-fn gelu --decoder-ffn-embed-dim 40",
    "at-half-tied": f"""apart {AT} {PRE} --share-decoder-input-output-embed --no-scale-embedding
        --encoder-learned-pos""",
    "nat-masks": f"joined {NAT} {LEARNED} --share-all-embeddings --pred-length-offset",
    "nat-copy": f"apart {NAT} {PRE} --src-embedding-copy",
    "cmlm": f"joined {CMLM} {PRE} --share-all-embeddings",
}


def sentences(count, seed):
    rng = random.Random(seed)
    rows = [rng.sample(sorted(WORDS), rng.randint(2, 5)) for _ in range(count)]
    # A word so rare that a dictionary with a threshold makes it <unk>.
    targets = [[WORDS[w].replace("ball", rng.choice("QWXYZVKJFM")) for w in row] for row in rows]
    return [[" ".join(row) + "." for row in side] for side in (rows, targets)]


TEST = sentences(24, 1)
TEST[0][0] = "Hund über Katze?"  # with pieces that no dictionary has


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Prepared as fairseq's examples do it, by Moses's rules and subword-nmt."""
    folder, tokens = tmp_path_factory.mktemp("fairseq"), {}
    for part, sides in [("train", sentences(600, 0)), ("test", TEST)]:
        for language, lines in zip(("de", "en"), sides, strict=True):
            moses = MosesTokenizer(language)
            tokens[f"{part}.{language}"] = [
                moses.tokenize(line, aggressive_dash_splits=True, return_str=True) for line in lines
            ]
    words = " ".join(tokens["train.de"] + tokens["train.en"]).split()
    write_lines(folder / "codes", learn_codes({w: words.count(w) for w in sorted(set(words))}, 55))
    with (folder / "codes").open(encoding="utf-8") as codes:
        bpe = BPE(codes)
    for name, lines in tokens.items():
        write_lines(folder / name, map(bpe.process_line, lines))
    flags = {name: f"{own} {TRAINING}" for name, own in MODELS.items()}
    (folder / "models.json").write_text(json.dumps(flags))
    env = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [PEERS, Path(__file__).with_name("fairseq_oracle.py"), folder], env=env, check=True
    )
    for name, own in [*MODELS.items(), ("saved-again", MODELS["cmlm"])]:
        data = folder / own.split()[0]
        text = TextFiles(data_bin=data, codes=folder / "codes", source="de", target="en")
        import_model(folder / f"{name}.pt", text, folder / "imported" / name)
    return folder


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_logits_and_probabilities_are_fairseqs(trained, name):
    theirs, folder = torch.load(trained / f"{name}.answers"), trained / "imported" / name
    model, codec = load_model(folder), Codec(folder)
    ids = [codec.vocabulary.ids.get(codec.foreign.piece(s)) for s in theirs["symbols"]]
    written = [ids[0], PAD, EOS if model.autoregressive else ids[2], *ids[3:]]
    ids, real = torch.tensor([BOS, PAD, EOS, *ids[3:]]), theirs["target"] != 1
    sources = [torch.tensor([BOS, *codec.encode(line), EOS]) for line in TEST[0]]
    source = pad_sequence(sources, True, PAD)
    memory = model.encode(source)
    if model.autoregressive:
        prefix = ids[theirs["target"]].roll(1, 1).index_fill(1, torch.tensor(0), BOS)
        hidden = model.forced(memory, prefix)
    else:
        masked = ids[theirs["masked"]].masked_fill(theirs["masked"] == 3, MASK)
        inputs = model.embedding(masked)
        if name == "nat-copy":
            inputs = model.inputs(source, real.sum(1, keepdim=True), real.shape[1])
        hidden = model.decoder(inputs, real[:, None], memory)
        expected = theirs["lengths"].log_softmax(-1)
        torch.testing.assert_close(model.length(memory)[0], expected, atol=1e-4, rtol=0)
    logits, expected = hidden[real] @ model.embedding.weight.T, theirs["logits"][real]
    print(f"largest difference: {(logits[:, written] - expected).abs().max():.1e}")
    torch.testing.assert_close(logits[:, written], expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        logits.log_softmax(-1)[:, written], expected.log_softmax(-1), atol=1e-4, rtol=0
    )


def detokenised(lines):
    moses = MosesDetokenizer("en")
    return [moses.detokenize(f"{line} ".replace("@@ ", "").split()) for line in lines]


def searches(name):
    if name == "cmlm":
        passes = {"greedy": 1, "refined": 4}
        return {key: {"length_beam": 1, "iterations": count} for key, count in passes.items()}
    return {"greedy": {"beam": 1} if name.startswith("at") else {"length_beam": 1}}


@pytest.mark.parametrize("name", MODELS)
def test_translations_are_fairseqs(trained, name):
    theirs = torch.load(trained / f"{name}.answers")
    model = natlab.load(trained / "imported" / name, device="cpu", eager=True)
    assert len(set(theirs["greedy"])) > 12  # it has learnt to read its source
    assert name != "at-untied" or "<unk>" in " ".join(theirs["greedy"])
    for search, decode in searches(name).items():
        assert model.translate(TEST[0], **decode) == detokenised(theirs[search])


@pytest.mark.parametrize("name", ["at-untied", "nat-copy", "cmlm"])
def test_the_compiled_route_gives_them_too(trained, name):
    *_, (search, decode) = searches(name).items()
    model = natlab.load(trained / "imported" / name, device="cpu")
    expected = detokenised(torch.load(trained / f"{name}.answers")[search])
    assert model.translate(TEST[0] * 3, **decode) == expected * 3
    assert model.translator(128, decode).searcher.route.name == COMPILED


def test_a_checkpoint_with_omegaconfs_objects_gives_the_same_model(trained):
    first, again = (trained / "imported" / name for name in ("cmlm", "saved-again"))
    assert b"omegaconf" in (trained / "saved-again.pt").read_bytes()
    assert load_model(first).shape == load_model(again).shape
    assert len({(folder / "weights.safetensors").read_bytes() for folder in (first, again)}) == 1
