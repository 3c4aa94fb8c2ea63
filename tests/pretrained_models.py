"""Tiny models with random weights, saved as those on Hugging Face are."""

import io
import json

import sentencepiece
import torch
import transformers as hf

LETTERS = "abcdefghijklmnopqrstuvwxyz.:EGT"
PIECES = ["▁", *LETTERS]
SHAPE = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "max_position_embeddings": 64}
SHAPE |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "init_std": 1.0}
SHAPE |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
PREFIX = "to German: "


def _save(folder, tokeniser, config, seed=0):
    torch.manual_seed(seed)
    model = hf.AutoModelForSeq2SeqLM.from_config(config)
    # Random weights would mostly write language codes, which leave no text.
    silent = {*tokeniser.all_special_ids, *range(len(PIECES) + 4, config.vocab_size)}
    model.generation_config.sequence_bias = [
        [[n], -50.0] for n in sorted(silent - {0, tokeniser.eos_token_id})
    ]
    model.save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    return folder


def _files(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([" ".join(LETTERS)]),
        model_writer=(model := io.BytesIO()),
        model_type="char",
        minloglevel=2,
    )
    (folder / "source.spm").write_bytes(model.getvalue())
    (folder / "vocab.json").write_text(json.dumps({name: n for n, name in enumerate(names)}))
    return str(folder / "source.spm"), str(folder / "vocab.json")


def t5(folder, seed=0):
    names = ["<pad>", "</s>", "<unk>", *PIECES]
    tokeniser = hf.T5Tokenizer([(name, -1.0) for name in names], extra_ids=0, model_max_length=64)
    config = hf.T5Config(
        **{"vocab_size": len(names), "d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1},
        **{"num_heads": 2, "decoder_start_token_id": 0, "initializer_factor": 5.0},
        task_specific_params={"translation_en_to_de": {"prefix": PREFIX}},
    )
    return _save(folder, tokeniser, config, seed)


def marian(folder, target="mul", tags=(">>deu<<", ">>fra<<")):
    pieces, vocabulary = _files(folder, names := ["<pad>", "</s>", "<unk>", *PIECES, *tags])
    tokeniser = hf.MarianTokenizer(pieces, pieces, vocabulary, source_lang="en", target_lang=target)
    ids = {"pad_token_id": 0, "decoder_start_token_id": 0, "eos_token_id": 1}
    config = hf.MarianConfig(vocab_size=len(names), forced_eos_token_id=1, **ids, **SHAPE)
    return _save(folder, tokeniser, config)


def nllb(folder):
    codes = ["eng_Latn", "fra_Latn", "deu_Latn"]
    names = ["<s>", "<pad>", "</s>", "<unk>", *PIECES]
    vocabulary = {name: n for n, name in enumerate(names)}
    tokeniser = hf.NllbTokenizer(vocabulary, [], extra_special_tokens=codes, src_lang="fra_Latn")
    return _save(folder, tokeniser, hf.M2M100Config(vocab_size=len(tokeniser), **SHAPE))


def mbart(folder):
    names = ["<s>", "<pad>", "</s>", "<unk>", *PIECES]
    tokeniser = hf.MBart50Tokenizer([(name, -1.0) for name in names], src_lang="fr_XX")
    config = hf.MBartConfig(vocab_size=len(tokeniser), decoder_start_token_id=2, **SHAPE)
    return _save(folder, tokeniser, config)


def m2m(folder):
    pieces, vocabulary = _files(folder, names := ["<s>", "<pad>", "</s>", "<unk>", *PIECES])
    tokeniser = hf.M2M100Tokenizer(vocabulary, pieces, src_lang="fr")
    return _save(folder, tokeniser, hf.M2M100Config(vocab_size=len(names) + 110, **SHAPE))
