"""Which of natlab's networks a checkpoint describes, or why it describes none."""

from typing import Any

from natlab.importers.fairseq.checkpoint import Checkpoint
from natlab.methods import find_method
from natlab.methods.base import Blueprint
from natlab.parts.options import ModelOptions

METHODS = {"transformer": "at", "nonautoregressive_transformer": "nat", "cmlm_transformer": "cmlm"}
# Endings of fairseq's own names for these models at other sizes.
SIZES = (
    "",
    "_tiny",
    "_iwslt_de_en",
    "_wmt_en_de",
    "_wmt_en_de_big",
    "_wmt_en_de_big_t2t",
    "_vaswani_wmt_en_de_big",
    "_vaswani_wmt_en_fr_big",
)
UNSUPPORTED = (
    "layernorm_embedding",
    "adaptive_input",
    "adaptive_softmax_cutoff",
    "no_cross_attention",
    "cross_self_attention",
    "no_decoder_final_norm",
    "merge_src_tgt_embed",
    "base_layers",
    "encoder_xformers_att_config",
    "decoder_xformers_att_config",
)
USUAL_POSITIONS = 1024
LENGTH_CLASSES = 256


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def method_of(checkpoint: Checkpoint, arch: str | None) -> str:
    """`arch` is the user's word that the checkpoint's own is only another size of that one."""
    settings = checkpoint.settings
    arch = arch or str(settings["arch"])
    known = {model + size: method for model, method in METHODS.items() for size in SIZES}
    if arch not in known:
        raise checkpoint.refusal(
            f"its architecture is {arch}, and natlab imports {', '.join(METHODS)}. If yours is one "
            "of these with other sizes, name that one with --arch"
        )
    # The task decides which special tokens the model has seen around its sentences.
    task = "translation" if known[arch] == "at" else "translation_lev"
    if settings.get("task", task) != task:
        raise checkpoint.refusal(f"it was trained with --task {settings['task']}, not {task}")
    for name in filter(settings.get, UNSUPPORTED):
        raise checkpoint.refusal(f"natlab has nothing like its {_flag(name)}")
    return known[arch]


def _of_both_sides(checkpoint: Checkpoint, name: str) -> Any:
    encoder, decoder = (
        checkpoint.settings.get(f"{side}_{name}") for side in ("encoder", "decoder")
    )
    if (encoder or False) != (decoder or False):
        raise checkpoint.refusal(
            f"{_flag(f'encoder_{name}')} is {encoder} and {_flag(f'decoder_{name}')} is {decoder}, "
            "but natlab has one value for both"
        )
    return encoder


def _shape(checkpoint: Checkpoint, method: str) -> ModelOptions:
    settings = checkpoint.settings
    if (activation := settings.get("activation_fn", "relu")) not in ("relu", "gelu"):
        raise checkpoint.refusal(f"its --activation-fn is {activation}, not relu or gelu")
    limits = [settings.get(f"max_{s}_positions") or USUAL_POSITIONS for s in ("source", "target")]
    absolute = method != "at" and not settings.get("pred_length_offset")
    return ModelOptions(
        encoder_layers=settings["encoder_layers"],
        decoder_layers=settings["decoder_layers"],
        dim=_of_both_sides(checkpoint, "embed_dim"),
        ffn=max(settings["encoder_ffn_embed_dim"], settings["decoder_ffn_embed_dim"]),
        heads=_of_both_sides(checkpoint, "attention_heads"),
        dropout=settings.get("dropout", ModelOptions.dropout),
        norm="pre" if _of_both_sides(checkpoint, "normalize_before") else "post",
        activation=activation,
        positions="learned",  # fairseq's sinusoids start at another place, so they are stored
        max_length=min(*limits, LENGTH_CLASSES if absolute else 4096),
        embeddings="separate",
        source_bos=method != "at",
        lengths="absolute" if absolute else "offset",
    )


def blueprint_of(checkpoint: Checkpoint, name: str, vocabulary_size: int) -> Blueprint:
    try:
        shape = _shape(checkpoint, name)
    except KeyError as error:
        raise checkpoint.refusal(f"its settings lack {_flag(error.args[0])}") from None
    except (ValueError, TypeError) as error:
        raise checkpoint.refusal(f"its sizes do not suit natlab ({error})") from None
    method = find_method(name)
    copies = name == "nat" and checkpoint.settings.get("src_embedding_copy")
    options = method.Options(inputs="fairseq_copy") if copies else method.Options()
    return Blueprint(method=method, shape=shape, options=options, vocabulary_size=vocabulary_size)
