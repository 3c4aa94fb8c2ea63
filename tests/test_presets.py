import pytest

from natlab.config import Study
from natlab.config.presets import PRESETS
from natlab.errors import UserError


def study(**settings):
    tests, systems = {"test": {}}, {"theirs": {"outputs": {"test": __file__}}}
    given = {"name": "s", "source": "de", "target": "en", "tests": tests, "systems": systems}
    return Study(given | settings)


def test_a_preset_lies_under_the_studys_own_settings(monkeypatch):
    monkeypatch.setitem(PRESETS, "modern", {"bpe": {"merges": 7}, "filter": {"max_words": 9}})
    assert study().entry.preset == "modern"
    assert study().entry.bpe.merges == study(bpe=None).entry.bpe.merges == 7
    assert study(bpe={"merges": 8}).entry.bpe.merges == 8
    assert study(filter={"copied": False}).entry.filter.max_words == 9
    assert study(preset="classic").entry.bpe.merges == 32000


@pytest.mark.parametrize("preset", ["new", None, ["modern"]])
def test_an_unknown_preset_is_refused(preset):
    with pytest.raises(UserError, match="preset: input should be 'modern' or 'classic'"):
        study(preset=preset)
