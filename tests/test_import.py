"""`natlab import fairseq`, on checkpoints built by hand. test_fairseq_oracle.py has real ones."""

import io
import re
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch
from inline import made
from torch import nn

import natlab
from natlab import cli
from natlab.data.codec import Codec
from natlab.data.read import read_lines
from natlab.data.vocabulary import BOS, EOS
from natlab.engine.saved import load_model
from natlab.errors import UserError
from natlab.files import write_lines
from natlab.importers.fairseq import import_model, legacy
from natlab.importers.fairseq.checkpoint import read_checkpoint
from natlab.importers.fairseq.text import TextFiles

DIM = 16
CODES = ["#version: 0.2", "H u", "n d</w>", "d o", "do g</w>", "a p", "ap o", "& apo", "&apo s"]
CODES += ["; s</w>", "&apos ;s</w>", "- @</w>", "@ -@</w>", "&apos ;</w>"]
GERMAN = ["Hu@@", "nd", "a", "b", "@-@", "&apos;", ".", "madeupword0000"]
ENGLISH = ["dog", "&apos;s", "a", "b@@", "c", "@-@", "."]
LINES = ["Hund a.", "a-b", "b b Hund Hund.", "a", "Hund ' b"]
SETTINGS = {"arch": "transformer", "task": "translation", "source_lang": "de", "target_lang": "en"}
for side in ("encoder", "decoder"):
    sizes = {"layers": 1, "embed_dim": DIM, "ffn_embed_dim": 24, "attention_heads": 2}
    SETTINGS |= {f"{side}_{key}": value for key, value in (sizes | {"learned_pos": True}).items()}


class Theirs(nn.Module):
    """fairseq's Transformer from PyTorch's own layers, whose attention has its old names."""

    def __init__(self, source=GERMAN, target=ENGLISH):
        super().__init__()
        torch.manual_seed(0)
        kinds = nn.TransformerEncoderLayer, nn.TransformerDecoderLayer
        for side, kind, words in zip(("encoder", "decoder"), kinds, (source, target), strict=True):
            parts = {"layers": nn.ModuleList([kind(DIM, 2, 24, 0.0)])}
            parts["embed_tokens"] = nn.Embedding(4 + len(words), DIM)
            self.add_module(side, nn.ModuleDict(parts | {"embed_positions": nn.Embedding(66, DIM)}))
        self.decoder["output_projection"] = nn.Linear(DIM, 4 + len(target), bias=False)
        for weight in self.parameters():
            nn.init.normal_(weight, std=0.5)

    def forward(self, source, prefix):
        def embedded(side, ids):
            places = 2 + torch.arange(len(ids))
            return DIM**0.5 * side.embed_tokens(torch.tensor(ids)) + side.embed_positions(places)

        memory = self.encoder.layers[0](embedded(self.encoder, [*source, 2]))
        mask = nn.Transformer.generate_square_subsequent_mask(1 + len(prefix))
        hidden = self.decoder.layers[0](embedded(self.decoder, [2, *prefix]), memory, mask)
        return self.decoder.output_projection(hidden)

    def old_names(self):
        def renamed(name):
            name = re.sub(r"norm(\d)", lambda n: f"layer_norms.{int(n[1]) - 1}", name)
            name = name.replace("linear", "fc").replace("multihead_attn", "encoder_attn")
            return name.replace("output_projection.weight", "embed_out")

        return {renamed(name): weight for name, weight in self.state_dict().items()}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(Path("codes"), CODES)
    save()


def save(source=GERMAN, target=ENGLISH, weights=None, **settings):
    for language, words in [("de", source), ("en", target)]:
        write_lines(Path(f"bin/dict.{language}.txt"), [f"{word} 9" for word in words])
    weights = Theirs(source, target).old_names() | (weights or {})
    stored = {"model": {name: weight for name, weight in weights.items() if weight is not None}}
    stored |= {"args": Namespace(**SETTINGS | settings), "extra_state": {"best": np.float64(3)}}
    torch.save(stored, "model.pt")


def imported(name="imported", arch=None, **text):
    usual = {"data_bin": Path("bin"), "codes": Path("codes"), "source": "de", "target": "en"}
    import_model(Path("model.pt"), TextFiles(**usual | text), Path(name), arch)
    return Path(name)


def weights_of(folder):
    return (folder / "weights.safetensors").read_bytes()


def loaded(folder):
    return natlab.load(folder, device="cpu", eager=True)


@torch.no_grad()
def test_probabilities_are_those_of_the_network_that_was_saved():
    model, codec = load_model(folder := imported()), Codec(folder)
    source = torch.tensor([[BOS, *codec.encode("Hund dog a ."), EOS]])  # dog is English
    prefix = torch.tensor([[BOS, *codec.ids(["dog", "&apos;s", "z", "a"])]])
    ours = (model.forced(model.encode(source), prefix)[0] @ model.embedding.weight.T).log_softmax(
        -1
    )
    theirs = Theirs()([4, 5, 3, 6, 10], [4, 5, 3, 6]).log_softmax(-1)
    written = [codec.spelt[codec.foreign.piece(symbol)] for symbol in ["<unk>", *ENGLISH]]
    torch.testing.assert_close(ours[:, [EOS, *written]], theirs[:, 2:], atol=1e-4, rtol=0)


def test_the_command_says_what_it_found_and_replaces_nothing(monkeypatch, capsys):
    words = (
        "natlab import fairseq model.pt --data-bin bin --bpe-codes codes --source de --target en"
    )
    monkeypatch.setattr(sys, "argv", [*words.split(), "new"])
    assert cli.main() == 0
    assert "Moses tokens, escapes such as &apos;, hyphens split off, BPE" in capsys.readouterr().out
    before = weights_of(Path("new"))
    assert cli.main() == 1
    assert "not an empty folder" in capsys.readouterr().err
    assert weights_of(Path("new")) == before


def test_text_is_prepared_as_it_was_for_training():
    model = loaded(imported())
    assert model.split("Hund a-b ' dog") == ["Hu", "nd ", "a ", "@-@ ", "b ", "&apos; ", "<unk>"]
    assert model.join(model.split("dog's a-bc.", side="target")) == "dog's a-bc."
    assert model.join(model.split("a z", side="target")) == "a <unk>"
    assert model.join(["b", "</s> ", "c ", "<s> "]) == "bc"


def test_a_dictionary_of_lower_case_words_needs_no_codes():
    save(["hund", "ein"], ["dog", "a"])
    assert loaded(imported(codes=None)).split("Ein Hund Katze") == ["ein ", "hund ", "<unk>"]


def test_a_piece_may_start_with_a_byte_order_mark():
    save(source := [*GERMAN, "\ufeff", "\ufeff@@"])
    assert Codec(imported()).foreign.source == source


def test_codes_without_a_header_may_end_a_word_with_any_piece():
    write_lines(Path("codes"), ["H u", "n d"])
    save(["Hu@@", "nd"])
    assert loaded(imported()).split("Hund") == ["Hu", "nd "]


def test_tokenised_text_is_left_alone():
    model = loaded(imported(tokenised=True))
    assert model.split("a @-@ &apos;") == ["a ", "@-@ ", "&apos; "]
    assert model.join(["dog ", "&apos;s "]) == "dog &apos;s"


def test_sentencepiece():
    from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

    lines, spm = ["Ein Hund rennt.", "A dog's run."], io.BytesIO()
    options = {"vocab_size": 290, "hard_vocab_limit": False, "byte_fallback": True}
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines * 5), model_writer=spm, minloglevel=2, **options
    )
    Path("codes").write_bytes(spm.getvalue())
    processor, lines[1] = SentencePieceProcessor(model_file="codes"), "A dog's rün."
    source, target = (processor.encode(line, out_type=str) for line in lines)
    save(sorted(set(source)), sorted(set(target)))
    model = loaded(imported())
    assert model.split(lines[0]) == source
    assert model.join(model.split(lines[1], side="target")) == lines[1]


def test_every_form_of_the_files_gives_the_same_model():
    first = imported()
    stored = torch.load("model.pt", weights_only=False)
    torch.save(stored, "model.pt", _use_new_zipfile_serialization=False)
    assert weights_of(imported("legacy")) == weights_of(first)

    nested = {"_name": "transformer", "encoder": {}, "decoder": {}}
    for key, value in SETTINGS.items():
        side, _, name = key.partition("_")
        nested.get(side, {})[name] = value
    task = {"_name": "translation", "source_lang": "src", "target_lang": "tgt"}
    torch.save(stored | {"args": None, "cfg": {"model": nested, "task": task}}, "model.pt")
    for language, name in [("de", "src"), ("en", "tgt")]:
        text = (file := Path(f"bin/dict.{language}.txt")).read_bytes()
        file.rename(f"bin/dict.{name}.txt").write_bytes(
            b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n"
        )
    write_lines(Path("codes"), [f"{line} 7" for line in CODES[1:]])  # as fastBPE writes them
    again = imported("hydra")
    assert weights_of(again) == weights_of(first)
    assert Codec(again).digest() == Codec(first).digest()


def test_the_legacy_reader_gives_torchs_tensors_and_refuses_a_cut_file():
    whole, file = torch.randn(4, 6), Path("old.pt")
    tensors = [whole, whole[1:, 2:].T, torch.nn.Parameter(whole), torch.empty(0), whole[0, 0]]
    tensors += [whole.to(dtype) for dtype in legacy.DTYPES.values()]
    torch.save(tensors, file, _use_new_zipfile_serialization=False)
    found = legacy.read_legacy(file, lambda name: None)
    torch.testing.assert_close(found, tensors, rtol=0, atol=0)
    content = file.read_bytes()
    for end in range(0, len(content), 37):
        file.write_bytes(content[:end])
        with pytest.raises(UserError, match="is damaged"):
            read_checkpoint(file)


class Intruder:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize("zipped", [True, False])
def test_no_code_in_a_checkpoint_is_run(zipped):
    stored = torch.load("model.pt", weights_only=False) | {"extra_state": Intruder()}
    torch.save(stored, "model.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match=r"asks for the Python object \S*(getattr|touch)"):
        imported()
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arch": "levenshtein_transformer"}, "architecture is levenshtein_transformer"),
        ({"task": "translation_multi_simple_epoch"}, "--task translation_multi_simple_epoch"),
        ({"layernorm_embedding": True}, "--layernorm-embedding"),
        ({"activation_fn": "tanh"}, "--activation-fn is tanh"),
        ({"decoder_attention_heads": 4}, "--encoder-attention-heads is 2"),
        ({"decoder_normalize_before": True}, "--decoder-normalize-before is True"),
        ({"source_lang": "en", "target_lang": "de"}, "translates from en to de"),
        ({"encoder_layers": 2}, "no weight encoder.layers.1"),
        ({"encoder_ffn_embed_dim": 8, "decoder_ffn_embed_dim": 8}, "size that it states"),
        ({"weights": {"decoder.gate": torch.ones(1)}}, "no place for its weight decoder.gate"),
        ({"weights": {"decoder.embed_out": torch.ones(11, DIM) / 0}}, "not finite"),
        ({"weights": {"decoder.embed_out": None}}, "no weight decoder.output_projection"),
        ({"weights": {"encoder.embed_tokens.weight": torch.ones(9, DIM)}}, "de.txt gives 12 ids"),
        ({"source": [*GERMAN, "a"]}, "dict.de.txt, line 9: 'a' already has an id"),
        ({"source": [*GERMAN, "Katze"]}, "cannot make 1 of the pieces .* 'Katze'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_imported_is_named(change, message):
    save(**change)
    with pytest.raises(UserError, match=message):
        imported()
    assert not Path("imported").exists()


def test_wrong_files_are_named():
    with pytest.raises(UserError, match="Give --bpe-codes"):
        imported(codes=None)
    with pytest.raises(UserError, match=r"no elsewhere/dict\.de\.txt"):
        imported(data_bin=Path("elsewhere"))
    with pytest.raises(UserError, match="--tokenised"):
        imported(target="zh")
    Path("bin/dict.en.txt").write_text("dog 3\ncat\n")
    with pytest.raises(UserError, match=r"dict\.en\.txt, line 2"):
        imported()
    for content in (Path("model.pt").read_bytes()[:2000], b"", b"some text"):
        Path("model.pt").write_bytes(content)
        with pytest.raises(UserError, match="damaged"):
            imported()
    torch.save(Theirs().state_dict(), "model.pt")
    with pytest.raises(UserError, match="not a fairseq checkpoint"):
        imported()


def test_a_language_with_capitals_suits_a_study_that_names_it():
    assert Codec(imported(target="en-GB")).languages.target == "en-gb"


def test_an_architecture_of_ones_own_is_taken_at_the_users_word():
    first = imported()
    save(arch="my_small_transformer")
    assert weights_of(imported("own", arch="transformer")) == weights_of(first)


def save_cmlm():
    lengths = torch.randn(256, DIM, generator=torch.Generator().manual_seed(0))
    weights = {"decoder.embed_length.weight": lengths}
    save(weights=weights, arch="cmlm_transformer", task="translation_lev")


def test_imported_models_are_systems_and_teachers():
    at = imported("at")
    save_cmlm()
    cmlm = imported("cmlm")
    write_lines(Path("pairs.tsv"), [f"{line} {n}\ta dog {n}" for n in range(8) for line in LINES])
    write_lines(Path("test.tsv"), [f"{line}\ta dog" for line in LINES])
    test = {"tsv": "test.tsv"}
    study = {"name": "s", "source": "de", "target": "en", "device": "cpu", "threads": 1}
    study |= {"train": {"tsv": "pairs.tsv"}, "valid": test, "tests": {"test": test}}
    study |= {"filter": {"language": False}, "speed": False, "capture": False}
    study["systems"] = {
        "at": {"trained": "at"},
        "cmlm": {"trained": "cmlm"},
        "student": {"method": "nat", "distil_from": "at"},
    }
    root = Path("results/s")
    outputs = [root / f"systems/{name}/translations/test.txt" for name in ("at", "cmlm")]
    made(study, *outputs, root / "data/distilled/at")
    for folder, output in zip((at, cmlm), outputs, strict=True):
        assert list(read_lines(output)) == loaded(folder).translate(LINES)
    sources, targets = (list(read_lines(f)) for f in sorted(root.glob("data/distilled/at/*")))
    assert len(sources) > 10
    assert targets == loaded(at).translate(sources)


def test_ctranslate2_runs_an_imported_model():
    import ctranslate2

    from natlab.exporters.to_ctranslate2 import write

    model = loaded(imported())
    Path("exported").mkdir()
    write(model.translator(1, {}), Path("exported"))
    scored = ctranslate2.Translator("exported").score_batch([model.split("Hund a .")], [["dog "]])
    theirs = Theirs()([4, 5, 6, 10], [4])
    theirs[:, 1] = -torch.inf  # PAD, which the export bans
    expected = theirs.log_softmax(-1)[[0, 1], [4, 2]].tolist()
    assert scored[0].log_probs == pytest.approx(expected, abs=1e-4)
