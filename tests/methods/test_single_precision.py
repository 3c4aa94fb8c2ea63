"""The other tests of methods work in float64, which could hide a small leak from padding."""

import pytest
import tiny
from costly import FAMILIES, quick_only

from natlab.engine.device import ready
from natlab.methods import built_in


@pytest.mark.parametrize("name", quick_only(FAMILIES, built_in()))
def test_batches_of_1_7_and_64_give_the_same_text(name):
    model = tiny.model(name, {"decoder_layers": 1, "max_length": 12})
    for key, weight in model.named_parameters():  # or an untrained model ignores its source
        weight.data *= 12 if weight.dim() == 2 and "embedding" not in key else 1
    model, sources = ready(model, "fp32", tiny.CPU), tiny.sentences(64, 1, 6)
    together = tiny.translate(model, sources, batch_size=64)
    assert len(set(map(tuple, together))) > 3
    assert tiny.translate(model, sources, batch_size=7) == together
    assert tiny.translate(model, sources[::4], batch_size=1) == together[::4]
