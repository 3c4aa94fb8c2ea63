import pytest
import tiny
import torch

from natlab.parts.inheritance import start_from


@pytest.mark.parametrize("positions", ["sinusoidal", "learned"])
def test_a_ctc_computes_what_its_at_parent_does(caplog, positions):
    parent, child = (tiny.model(name, {"positions": positions}) for name in ("at", "ctc"))
    with torch.no_grad():
        for weight in parent.parameters():
            weight += torch.rand_like(weight)
    child.inherit({"init": parent})
    source = tiny.padded(tiny.sentences(3))
    theirs, ours = (
        model.decoder(model.embedding(source), (source > 0)[:, None], model.encode(source))
        for model in (parent, child)
    )
    assert torch.equal(ours, theirs) and not caplog.text


def test_what_does_not_carry_over_is_named(caplog):
    child = tiny.model("dat", {"decoder_layers": 1, "activation": "gelu"})
    start_from(child, tiny.model("nat"))
    assert "activation is gelu, but its weights were trained with relu" in caplog.text
    assert "left out: decoder.layers.1, length; it has no weights for links." in caplog.text
