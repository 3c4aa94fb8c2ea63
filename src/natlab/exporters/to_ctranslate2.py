"""An AT as a CTranslate2 model, which reads and writes the pieces of `split` and `join`."""

from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from natlab.data.vocabulary import BOS, EOS, FIRST_WORD, UNK
from natlab.engine.device import precision_of
from natlab.engine.translate import ModelTranslator
from natlab.errors import UserError
from natlab.methods.at import At
from natlab.ops.rotary import BASE

SEARCH = ("encode", "_search", "start", "caches", "step", "next_states", "finish")
BANNED = -1e4  # added to the logit of an id that is never written


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy().copy()


def _fill(spec: Any, block: Any, linears: list[Any], names: list[str]) -> None:
    spec.layer_norm.gamma, spec.layer_norm.beta = map(_array, (block.norm.weight, block.norm.bias))
    for linear, name in zip(linears, names, strict=True):
        linear.weight, linear.bias = (
            _array(getattr(block, name).weight),
            _array(getattr(block, name).bias),
        )


def _fill_stack(spec: Any, stack: Any) -> None:
    if hasattr(spec, "position_encodings"):
        spec.position_encodings.encodings = _array(stack.positions.table * stack.adds_positions)
    if stack.shape.norm == "pre":
        _fill(spec, stack, [], [])
    for theirs, ours in zip(spec.layer, stack.layers, strict=True):
        attention, ffn = theirs.self_attention, theirs.ffn
        _fill(attention, ours["attention"], attention.linear, ["input", "output"])
        _fill(ffn, ours["feed_forward"], [ffn.linear_0, ffn.linear_1], ["input", "output"])
        if "cross" in ours:
            cross = theirs.attention
            _fill(cross, ours["cross"], cross.linear, ["input", "memory", "output"])


def write(translator: ModelTranslator, folder: Path) -> None:
    model, pieces = translator.searcher.model, translator.codec.spellings
    # A user's subclass may train in its own way, but it must search as `at` does.
    searches = all(getattr(type(model), name, None) is getattr(At, name) for name in SEARCH)
    if not searches or model.state_dict().keys() != At(model.blueprint).state_dict().keys():
        raise UserError(
            "CTranslate2 runs only the plain autoregressive Transformer, natlab's `at`. "
            "Export this model with --to onnx."
        )
    try:
        from ctranslate2.specs import common_spec, transformer_spec
    except ImportError:
        raise UserError("This export needs CTranslate2. Run `pip install ctranslate2`.") from None

    shape = model.shape
    both: dict[str, Any] = {
        "num_heads": shape.heads,
        "pre_norm": shape.norm == "pre",
        "activation": common_spec.Activation[shape.activation.upper()],
    }
    if shape.positions == "rotary":
        both |= {"rotary_dim": shape.dim // shape.heads, "rotary_base": BASE}
    spec = transformer_spec.TransformerSpec(
        transformer_spec.TransformerEncoderSpec(shape.encoder_layers, **both),
        transformer_spec.TransformerDecoderSpec(shape.decoder_layers, **both),
    )
    _fill_stack(spec.encoder, model.encoder)
    _fill_stack(spec.decoder, model.decoder)
    embedding = model.embedding
    inputs = (embedding.source_table, embedding.target_table) if embedding.separate else ()
    tables = [_array(table[: len(pieces)]) for table in (*inputs, embedding.weight)]
    users = spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection
    for user, table in zip(users, cycle(tables)):
        user.weight = table
    bias = spec.decoder.projection.bias = np.zeros(len(pieces), np.float32)
    bias[:FIRST_WORD], bias[EOS] = BANNED, 0

    config = spec.config
    config.add_source_bos, config.add_source_eos = shape.source_bos, True
    config.bos_token = config.decoder_start_token = pieces[BOS]
    config.eos_token, config.unk_token, config.layer_norm_epsilon = pieces[EOS], pieces[UNK], 1e-5
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.validate()
    spec.optimize("int8" if precision_of(model) == "int8" else None)
    spec.save(str(folder))
