"""fairseq's weights under natlab's names, arranged so that the two compute the same function."""

import re
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data import vocabulary as ours
from natlab.data.codec import Codec
from natlab.data.foreign import BOS_WORD, EOS_WORD, UNK_WORD
from natlab.errors import UserError
from natlab.importers.fairseq import text as theirs
from natlab.importers.fairseq.checkpoint import Checkpoint
from natlab.importers.fairseq.text import Dictionary
from natlab.methods.base import Method
from natlab.parts.embedding import Positions

type Weights = dict[str, Tensor]
FIRST_POSITION = 2
# Versions, placeholders for sinusoids, and copies that fairseq 0.12.2 keeps for its fast path.
UNUSED = re.compile(
    r".*\.(version|_float_tensor|embed_positions\.weights)"
    r"|encoder\.layers\.\d+\.(in_proj|out_proj|fc1|fc2)_(weight|bias)"
)
TYING = ("share_all_embeddings", "share_decoder_input_output_embed")
NEVER = -1000.0  # the logit of an id that fairseq's model does not have
MEAN = 0.25  # of the decoder's last states; see `_with_output`


def _renamed(weights: Weights) -> Weights:
    """Under today's names, which older checkpoints lack."""
    found: Weights = {}
    for name, tensor in weights.items():
        if old := re.fullmatch(r"(.*_attn)\.in_proj_(weight|bias)", name):
            parts = zip("qkv", tensor.chunk(3), strict=False)
            found |= {f"{old[1]}.{part}_proj.{old[2]}": value for part, value in parts}
        elif old := re.fullmatch(r"(.*)\.layer_norms\.([012])\.(\w+)", name):
            second = "final" if name.startswith("encoder") else "encoder_attn"
            block = ("self_attn", second, "final")[int(old[2])]
            found[f"{old[1]}.{block}_layer_norm.{old[3]}"] = tensor
        elif not UNUSED.fullmatch(name):
            found["decoder.output_projection.weight" if name.endswith("embed_out") else name] = (
                tensor
            )
    return found


class _Converter:
    """Each weight is taken once. What is left at the end has no place in natlab's network."""

    def __init__(self, checkpoint: Checkpoint, model: Method) -> None:
        self.checkpoint, self.settings = checkpoint, checkpoint.settings
        self.left, self.shape = _renamed(checkpoint.weights), model.shape

    def take(self, name: str) -> Tensor:
        if name not in self.left:
            raise self.checkpoint.refusal(f"it has no weight {name}")
        if not (tensor := self.left.pop(name).detach().float()).isfinite().all():
            raise self.checkpoint.refusal(f"its weight {name} is not finite")
        return tensor

    def joined(self, name: str, *parts: str) -> Weights:
        """A layer's weight and bias, from those of one or several of fairseq's."""
        return {
            f"{name}.{kind}": torch.cat([self.take(f"{part}.{kind}") for part in parts])
            for kind in ("weight", "bias")
        }

    def layer(self, layer: str) -> Weights:
        own, cross = f"{layer}.self_attn", f"{layer}.encoder_attn"
        parts = {
            "attention.norm": [f"{own}_layer_norm"],
            "attention.input": [f"{own}.{part}_proj" for part in "qkv"],
            "attention.output": [f"{own}.out_proj"],
            "feed_forward.norm": [f"{layer}.final_layer_norm"],
            "feed_forward.input": [f"{layer}.fc1"],
            "feed_forward.output": [f"{layer}.fc2"],
        }
        if layer.startswith("decoder"):
            parts["cross.norm"] = [f"{cross}_layer_norm"]
            parts["cross.input"] = [f"{cross}.q_proj"]
            parts["cross.memory"] = [f"{cross}.k_proj", f"{cross}.v_proj"]
            parts["cross.output"] = [f"{cross}.out_proj"]
        found: Weights = {}
        for name, sources in parts.items():
            found |= self.joined(f"{layer}.{name}", *sources)
        # Where one side has the narrower feed-forward layers, idle units fill them up.
        idle = self.shape.ffn - len(found[f"{layer}.feed_forward.input.bias"])
        for name, before in [("input.weight", (0, 0)), ("input.bias", ()), ("output.weight", ())]:
            key = f"{layer}.feed_forward.{name}"
            found[key] = F.pad(found[key], (*before, 0, max(idle, 0)))
        return found

    def positions(self, side: str, count: int) -> Tensor:  # [count, dim]
        if self.settings.get("no_token_positional_embeddings"):
            return torch.zeros(count, self.shape.dim)
        places = FIRST_POSITION + torch.arange(count)
        if self.settings.get(f"{side}_learned_pos"):
            table = self.take(f"{side}.embed_positions.weight")
        else:
            sinusoidal = replace(self.shape, positions="sinusoidal")
            table = Positions(FIRST_POSITION + count, sinusoidal).table
        return table[places.clamp_max(len(table) - 1)]

    def stack(self, side: str, layers: int, positions: int) -> Weights:
        found = {f"{side}.positions.table": self.positions(side, positions)}
        for number in range(layers):
            found |= self.layer(f"{side}.layers.{number}")
        if self.shape.norm == "pre":
            found |= self.joined(f"{side}.norm", f"{side}.layer_norm")
        return found

    def table(self, name: str, dictionary: Dictionary) -> Tensor:
        table, size = self.take(name), theirs.FIRST_WORD + len(dictionary.symbols)
        if len(table) != size:
            raise UserError(
                f"{dictionary.file} gives {size:,} ids, but {name} in {self.checkpoint.file} has "
                f"{len(table):,}. Give --data-bin the folder that the model was trained on."
            )
        return table


def _rows(codec: Codec, dictionary: Dictionary, size: int) -> Tensor:  # [size]
    """fairseq's id for each of natlab's, or -1."""
    assert codec.foreign
    rows = torch.full((size,), -1)
    rows[[ours.BOS, ours.PAD, ours.EOS, ours.UNK]] = torch.arange(theirs.FIRST_WORD)
    rows[[UNK_WORD, BOS_WORD, EOS_WORD]] = torch.tensor([theirs.UNK, theirs.BOS, theirs.EOS])
    ids = [codec.vocabulary.ids[codec.foreign.piece(symbol)] for symbol in dictionary.symbols]
    rows[ids] = theirs.FIRST_WORD + torch.arange(len(ids))
    return rows


def _with_output(weights: Weights, norm: str, matrix: Tensor, rows: Tensor) -> Weights:
    """natlab has ids that fairseq lacks, and they must take none of the probability. That needs a
    bias, which the output layer does not have. But the last norm's result sums to zero before its
    gain and shift. So those two move into the matrix, and the shift becomes a constant, which
    turns each row's mean into a bias."""
    gain, shift = weights[f"{norm}.weight"], weights[f"{norm}.bias"]
    scaled, there = (matrix * gain)[rows], rows[:, None] >= 0
    centred = (scaled - scaled.mean(1, keepdim=True)) * there
    bias = (matrix @ shift)[rows, None].where(there, NEVER)
    return weights | {
        f"{norm}.weight": torch.ones_like(gain),
        f"{norm}.bias": torch.full_like(shift, MEAN),
        "embedding.weight": centred + bias / (MEAN * len(gain)),
    }


def convert(
    checkpoint: Checkpoint, model: Method, dictionaries: list[Dictionary], codec: Codec
) -> Weights:
    converter, shape, wanted = _Converter(checkpoint, model), model.shape, model.state_dict()
    found: Weights = {}
    for side, layers in [("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)]:
        found |= converter.stack(side, layers, len(wanted[f"{side}.positions.table"]))
    if not model.autoregressive:
        found["length.classifier.weight"] = classes = converter.take("decoder.embed_length.weight")
        found["length.classifier.bias"] = torch.zeros(len(classes))

    source, target = dictionaries
    read, written = (_rows(codec, side, len(model.embedding.weight)) for side in dictionaries)
    fed = written.where(written >= 0, theirs.UNK)  # which is also fairseq's mask
    if model.autoregressive:  # its decoder starts from EOS
        fed[ours.BOS] = theirs.EOS
    # Each of fairseq's outputs counts once: as a word, but for the EOS that stops a search.
    written[[ours.UNK, ours.BOS, EOS_WORD if model.autoregressive else ours.EOS]] = -1
    scale = shape.dim**-0.5 if checkpoint.settings.get("no_scale_embedding") else 1
    table = converter.table("encoder.embed_tokens.weight", source)
    found["embedding.source_table"] = table[read.where(read >= 0, theirs.UNK)] * scale
    table = converter.table("decoder.embed_tokens.weight", target)
    found["embedding.target_table"] = table[fed] * scale
    tied = any(map(checkpoint.settings.get, TYING))  # old files then leave the output matrix out
    if not tied or "decoder.output_projection.weight" in converter.left:
        table = converter.table("decoder.output_projection.weight", target)

    for name in converter.left:
        raise checkpoint.refusal(f"natlab's network has no place for its weight {name}")
    for name, tensor in (found | {"embedding.weight": table[written]}).items():
        if tensor.shape != wanted[name].shape:
            raise checkpoint.refusal(f"its weights for {name} do not have the size that it states")
    last = f"decoder.layers.{shape.decoder_layers - 1}.feed_forward"
    return _with_output(found, f"{'decoder' if shape.norm == 'pre' else last}.norm", table, written)
